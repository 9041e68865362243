/* The C API of Cortex's CVM, on bitmill. Link to libcvm_runtime. */
#ifndef BITMILL_CVM_C_API_H
#define BITMILL_CVM_C_API_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* What every function returns. */
enum CVMStatus { SUCCEED = 0, ERROR_LOGIC = 1, ERROR_RUNTIME = 2 };

/* `device_type` is 0 for the CPU's kernels, 1 for OpenCL, or 2 for the plain evaluator. */
int CVMAPILoadModel(const char* graph_json, int graph_length, const char* params, int params_length,
                    void** model, int device_type, int device_id);
int CVMAPIFreeModel(void* model);

/* `output` has room for the output's length. */
int CVMAPIInference(void* model, char* input, int input_length, char* output);

/* Each of these two writes at most 32 bytes. The second names the post-processing. */
int CVMAPIGetVersion(void* model, char* version);
int CVMAPIGetPreprocessMethod(void* model, char* method);

/* In bytes. */
int CVMAPIGetInputLength(void* model, unsigned long long* size);
int CVMAPIGetOutputLength(void* model, unsigned long long* size);
int CVMAPIGetInputTypeSize(void* model, unsigned long long* size);
int CVMAPIGetOutputTypeSize(void* model, unsigned long long* size);
int CVMAPIGetStorageSize(void* model, unsigned long long* size);

int CVMAPIGetGasFromModel(void* model, unsigned long long* gas);
int CVMAPIGetGasFromGraphFile(const char* graph_json, unsigned long long* gas);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
