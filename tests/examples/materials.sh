# shellcheck shell=bash
# The files that the examples take for granted, as small as they can be. An example that names
# another file needs it added here.

SAMPLES=$PS_SOURCE/tests/samples

# table COUNT LABEL YES NO
table() {
    awk -v count="$1" -v label="$2" -v yes="$3" -v no="$4" 'BEGIN {
        print "customer,city,age," label
        for (r = 0; r < count; r++)
            print "id" r ",c" r % 7 "," 18 + r % 50 "," (r % 7 > 3 ? yes : no)
    }'
}

# make_runs JOB-OPTION...: `run` has the versions 24, 100, 200, 300 and 400.
make_runs() {
    local job=(ps-run -q --threads 1 --train train.shard --valid test.shard --batch 1 "$@") name
    "${job[@]}" --epochs 10 --pause-at 24 --checkpoint-every 24 --dir run >/dev/null
    "${job[@]}" --pause-at 400 --checkpoint-every 100 --dir run >/dev/null
    for name in a b c; do
        "${job[@]}" --steps 9 --dir "run-$name" >/dev/null
    done
    for name in valid all sorted; do
        cp train.shard "$name.shard"
    done
}

make_common_materials() {
    local i
    ps-ctl keygen -o job.key
    printf '%s\n' 'model = mlp' 'train = train.shard' 'valid = test.shard' >my.job
    table 40 income '>50K' '<=50K' >census.csv
    table 20 income '>50K.' '<=50K.' >census-test.csv
    table 5 income '' '' | cut -d, -f1-3 >new.csv
    table 200 click 1 0 >clicks.csv
    awk 'BEGIN { print "ts,device,click"
        for (i = 0; i < 70; i++) print 1796083200 + i * 8640 "," (i % 5 ? "phone" : "bot") "," i % 2 }' >week.csv
    gzip <clicks.csv >clicks-1.csv.gz
    awk 'BEGIN { for (r = 0; r < 4; r++) { printf "%s", r ? r : "label"
        for (i = 0; i < 784; i++) printf ",%s", r ? i % 256 : "pixel" i
        print "" } }' >mnist.csv
    mkdir -p photos/{cat,dog} pets cifar-10-batches-bin
    for i in 1 2 3 4 5; do
        cp "$SAMPLES/halves.jpeg" "photos/cat/$i.jpeg"
        cp "$SAMPLES/turned.jpeg" "photos/dog/$i.jpeg"
    done
    cp -r photos pets/train
    cp -r photos pets/test
    zip -qrm pets.zip pets
    make-data cifar10 40 >cifar-10-batches-bin/data_batch_1.bin
    make-data cifar10 10 >cifar-10-batches-bin/test_batch.bin
    tar -czf cifar-10-binary.tar.gz --remove-files cifar-10-batches-bin
    cp "$SAMPLES/named.onnx" resnet18.onnx
    cp "$SAMPLES/tiny.onnx" model.onnx
}

make_table_materials() {
    table 40 label 1 0 | ps-shard import -q -o train.shard
    cp train.shard test.shard
    make_runs --model deepfm --set width=2,hidden=4
    head -n 20 clicks.csv | ps-shard import -q --label click -o sample.shard
}

make_image_materials() {
    ps-shard import -q --split train cifar-10-binary.tar.gz -o train.shard
    ps-shard import -q --split test cifar-10-binary.tar.gz -o test.shard
    make_runs --model linear
    ps-run -q --model resnet56 --train test.shard --dir resnet >/dev/null
    ps-ckpt export resnet -o weights.safetensors
    ps-ckpt export resnet --rename layer3.0.bn1=backbone.bn1,bn1=stem -o w.npz
    rm -r resnet
}

make_digit_materials() {
    make_shard train.shard 50 28
    ps-run -q --model linear --train train.shard --dir run >/dev/null
}

make_log_materials() {
    local day folder
    for day in 1 2 3 4 5 6 7 8 9; do
        folder=logs/day=2026-12-0$day
        ((day < 9)) || folder=incoming/day=2026-12-0$day
        mkdir -p "$folder"
        make-logs "$day" 5000 >"$folder/part-0.parquet"
    done
}

# materials_for EXAMPLE: which of those kinds its train.shard and run are.
materials_for() {
    if [[ $1 == */recommendation_md.sh ]]; then
        echo log
    elif grep -q '28 \* 28\|ps_records_open\|mnist-cnn' "$1"; then
        echo digit
    elif grep -q resnet "$1"; then
        echo image
    else
        echo table
    fi
}
