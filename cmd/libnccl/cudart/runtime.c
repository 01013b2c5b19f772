// libcudart: the CUDA runtime's device, memory, stream and event calls. It is thin C over
// libnccl, so that the process has one simulator and one Go runtime.
#include <stdio.h>
#include <string.h>

#include "errors.h"

__attribute__((constructor)) static void announce(void) { gocclRuntimeLoaded(); }

static cudaError_t store(int *to, int value) {
  if (!to) return goccl_result(cudaErrorInvalidValue);
  *to = value;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) { return store(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int *version) { return store(version, CUDART_VERSION); }

cudaError_t cudaGetDeviceCount(int *count) { return CALL(count); }
cudaError_t cudaGetDevice(int *device) { return CALL(device); }
cudaError_t cudaSetDevice(int device) { return CALL(device); }
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) { return CALL(value, attribute, device); }
cudaError_t cudaDeviceGetPCIBusId(char *id, int room, int device) { return CALL(id, room, device); }
cudaError_t cudaDeviceSynchronize(void) { return WAIT(0); }
cudaError_t cudaDeviceReset(void) { return CALL(0); }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *p, int device) {
  if (!p) return goccl_result(cudaErrorInvalidValue);
  memset(p, 0, sizeof *p);
  snprintf(p->name, sizeof p->name, "goccl simulated GPU");
  snprintf(p->uuid.bytes, sizeof p->uuid.bytes, "gocclsim%07x", (unsigned)device & 0xfffffff);
  const struct {
    int *field;
    enum cudaDeviceAttr attribute;
  } fields[] = {
      {&p->major, cudaDevAttrComputeCapabilityMajor},
      {&p->minor, cudaDevAttrComputeCapabilityMinor},
      {&p->warpSize, cudaDevAttrWarpSize},
      {&p->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
      {&p->multiProcessorCount, cudaDevAttrMultiProcessorCount},
      {&p->pciDomainID, cudaDevAttrPciDomainId},
      {&p->pciBusID, cudaDevAttrPciBusId},
      {&p->pciDeviceID, cudaDevAttrPciDeviceId},
      {&p->unifiedAddressing, cudaDevAttrUnifiedAddressing},
  };
  size_t available;
  cudaError_t result = cudaMemGetInfo(&available, &p->totalGlobalMem);
  for (size_t i = 0; result == cudaSuccess && i < sizeof fields / sizeof *fields; i++) {
    result = cudaDeviceGetAttribute(fields[i].field, fields[i].attribute, device);
  }
  return result;
}

cudaError_t cudaMalloc(void **address, size_t size) { return CALL(address, size); }
cudaError_t cudaMallocManaged(void **address, size_t size, unsigned flags) { return CALL(address, size, flags); }
cudaError_t cudaMallocHost(void **address, size_t size) { return CALL(address, size); }
cudaError_t cudaHostAlloc(void **address, size_t size, unsigned flags) { return CALL(address, size, flags); }
cudaError_t cudaFree(void *address) { return CALL(address); }
cudaError_t cudaFreeHost(void *address) { return CALL(address); }
cudaError_t cudaMemGetInfo(size_t *available, size_t *total) { return CALL(available, total); }
cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *address) { return CALL(attributes, address); }

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) { return WAIT(to, from, size, kind, NULL); }
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
  return CALL(to, from, size, kind, stream);
}
cudaError_t cudaMemset(void *to, int value, size_t size) { return CALL(to, value, size, NULL); }
cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) { return CALL(to, value, size, stream); }

// There is one priority, 0, to which CUDA's rule clamps any other.
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return CALL(stream, flags); }
cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  (void)priority;
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return CALL(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return WAIT(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return WAIT(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) { return CALL(stream, event, flags); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return CALL(event, flags); }
cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return CALL(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return CALL(event, stream); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return WAIT(event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return WAIT(event); }
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) { return CALL(milliseconds, start, end); }

ALIAS(cudaMemcpy_ptds, cudaMemcpy)
ALIAS(cudaMemset_ptds, cudaMemset)
ALIAS(cudaMemcpyAsync_ptsz, cudaMemcpyAsync)
ALIAS(cudaMemsetAsync_ptsz, cudaMemsetAsync)
ALIAS(cudaStreamQuery_ptsz, cudaStreamQuery)
ALIAS(cudaStreamSynchronize_ptsz, cudaStreamSynchronize)
ALIAS(cudaStreamWaitEvent_ptsz, cudaStreamWaitEvent)
ALIAS(cudaEventRecord_ptsz, cudaEventRecord)
#if CUDART_VERSION < 13000
ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime)
#endif
