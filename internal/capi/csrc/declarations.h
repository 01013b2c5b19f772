// The types of NCCL's C interface, as far as entry.c needs them. Package capi reads
// what they point at, so structs stay opaque here.
#ifndef GOCCL_DECLARATIONS_H
#define GOCCL_DECLARATIONS_H

typedef int ncclResult_t, ncclDataType_t, ncclRedOp_t, ncclScalarResidence_t, ncclCommMemStat_t;
typedef struct { char bytes[128]; } ncclUniqueId;
typedef struct gocclComm *ncclComm_t;
typedef struct gocclWindow *ncclWindow_t;
typedef struct gocclParam *ncclParamHandle_t;
typedef struct gocclStream *cudaStream_t, *hipStream_t;
typedef struct gocclConfig ncclConfig_t;
typedef struct gocclSimInfo ncclSimInfo_t;
typedef struct gocclWaitSignalDesc ncclWaitSignalDesc_t;

#endif
