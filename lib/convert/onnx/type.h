/* TensorProto.DataType, for the export and the import. */
#pragma once

enum ps_onnx_type {
    PS_ONNX_FLOAT = 1,
    PS_ONNX_UINT8 = 2,
    PS_ONNX_INT8 = 3,
    PS_ONNX_INT16 = 5,
    PS_ONNX_INT32 = 6,
    PS_ONNX_INT64 = 7,
    PS_ONNX_BOOL = 9,
    PS_ONNX_FLOAT16 = 10,
    PS_ONNX_DOUBLE = 11,
    PS_ONNX_BFLOAT16 = 16,
};
