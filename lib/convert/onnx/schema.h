/* The parts of onnx.proto that the export and the import use: data types, and field numbers. */
#pragma once

enum { PS_ONNX_FILE_SIZE_MAX = 0x7fffffff }; /* protobuf's limit for a message */

/* TensorProto.DataType. */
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

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_DOC = 6 };
enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP = 4, NODE_ATTRIBUTE = 5 };
enum { NODE_DOMAIN = 7, NODE_METADATA = 9 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_TEXT = 4 };
enum { ATTRIBUTE_TENSOR = 5, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8, ATTRIBUTE_TYPE = 20 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW = 9 };
enum { FLOAT_DATA = 4, INT32_DATA = 5, INT64_DATA = 7, DOUBLE_DATA = 10 }; /* of TensorProto */
enum { TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14 };
enum { VALUE_INFO_NAME = 1, VALUE_INFO_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_PARAMETER = 2 };
