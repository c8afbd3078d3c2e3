#pragma once

#include <cstddef>
#include <cstdint>

// The part of Triton's C interface (backend API 1) that pliant calls. No package holds Triton's own headers.
// The enumerators that are named have Triton's numbers.
namespace pliant::triton {

struct TritonError;
struct TritonMessage;
struct TritonBackend;
struct TritonModel;
struct TritonInstance;
struct TritonRequest;
struct TritonResponse;
struct TritonInput;
struct TritonOutput;

enum class ErrorCode : int { kInternal = 1, kInvalidArgument = 3 };
enum class Severity : int { kInfo = 0, kWarning = 1, kError = 2 };
enum class MemoryType : int { kCpu = 0, kGpu = 2 };
enum class InstanceKind : int { kAuto = 0, kCpu = 1, kGpu = 2 };
enum class DataType : int {};

constexpr uint32_t kApiMajor = 1;
constexpr uint32_t kConfigVersion = 1;
constexpr uint32_t kFinalResponse = 1;
constexpr uint32_t kReleaseAll = 1;

extern "C" {

TritonError* TRITONSERVER_ErrorNew(ErrorCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(TritonError* error);
void TRITONSERVER_ErrorDelete(TritonError* error);
TritonError* TRITONSERVER_LogMessage(Severity severity, const char* file, int line, const char* message);
TritonError* TRITONSERVER_MessageNewFromSerializedJson(TritonMessage** message, const char* text, size_t bytes);
TritonError* TRITONSERVER_MessageSerializeToJson(TritonMessage* message, const char** text, size_t* bytes);
TritonError* TRITONSERVER_MessageDelete(TritonMessage* message);

TritonError* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
TritonError* TRITONBACKEND_BackendConfig(TritonBackend* backend, TritonMessage** config);

TritonError* TRITONBACKEND_ModelBackend(TritonModel* model, TritonBackend** backend);
TritonError* TRITONBACKEND_ModelVersion(TritonModel* model, uint64_t* version);
TritonError* TRITONBACKEND_ModelRepository(TritonModel* model, int* artifact_type, const char** folder);
TritonError* TRITONBACKEND_ModelConfig(TritonModel* model, uint32_t version, TritonMessage** config);
TritonError* TRITONBACKEND_ModelAutoCompleteConfig(TritonModel* model, bool* is_wanted);
TritonError* TRITONBACKEND_ModelSetConfig(TritonModel* model, uint32_t version, TritonMessage* config);
TritonError* TRITONBACKEND_ModelState(TritonModel* model, void** state);
TritonError* TRITONBACKEND_ModelSetState(TritonModel* model, void* state);

TritonError* TRITONBACKEND_ModelInstanceModel(TritonInstance* instance, TritonModel** model);
TritonError* TRITONBACKEND_ModelInstanceName(TritonInstance* instance, const char** name);
TritonError* TRITONBACKEND_ModelInstanceKind(TritonInstance* instance, InstanceKind* kind);
TritonError* TRITONBACKEND_ModelInstanceDeviceId(TritonInstance* instance, int32_t* device);
TritonError* TRITONBACKEND_ModelInstanceState(TritonInstance* instance, void** state);
TritonError* TRITONBACKEND_ModelInstanceSetState(TritonInstance* instance, void* state);
TritonError* TRITONBACKEND_ModelInstanceReportStatistics(TritonInstance* instance, TritonRequest* request, bool success,
                                                         uint64_t start_ns, uint64_t compute_start_ns,
                                                         uint64_t compute_end_ns, uint64_t end_ns);
TritonError* TRITONBACKEND_ModelInstanceReportBatchStatistics(TritonInstance* instance, uint64_t rows,
                                                              uint64_t start_ns, uint64_t compute_start_ns,
                                                              uint64_t compute_end_ns, uint64_t end_ns);

TritonError* TRITONBACKEND_RequestInputCount(TritonRequest* request, uint32_t* count);
TritonError* TRITONBACKEND_RequestInputByIndex(TritonRequest* request, uint32_t index, TritonInput** input);
TritonError* TRITONBACKEND_RequestOutputCount(TritonRequest* request, uint32_t* count);
TritonError* TRITONBACKEND_RequestOutputName(TritonRequest* request, uint32_t index, const char** name);
TritonError* TRITONBACKEND_RequestRelease(TritonRequest* request, uint32_t flags);
TritonError* TRITONBACKEND_InputProperties(TritonInput* input, const char** name, DataType* type, const int64_t** shape,
                                           uint32_t* rank, uint64_t* bytes, uint32_t* buffer_count);
TritonError* TRITONBACKEND_InputBuffer(TritonInput* input, uint32_t index, const void** buffer, uint64_t* bytes,
                                       MemoryType* memory, int64_t* device);

TritonError* TRITONBACKEND_ResponseNew(TritonResponse** response, TritonRequest* request);
TritonError* TRITONBACKEND_ResponseOutput(TritonResponse* response, TritonOutput** output, const char* name,
                                          DataType type, const int64_t* shape, uint32_t rank);
TritonError* TRITONBACKEND_OutputBuffer(TritonOutput* output, void** buffer, uint64_t bytes, MemoryType* memory,
                                        int64_t* device);
TritonError* TRITONBACKEND_ResponseSend(TritonResponse* response, uint32_t flags, TritonError* error);

const char* TRITONSERVER_DataTypeString(DataType type);
DataType TRITONSERVER_StringToDataType(const char* name);

}  // extern "C"

}  // namespace pliant::triton
