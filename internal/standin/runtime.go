//go:build standin && cgo && linux

package standin

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/capi"
)

// deviceRuntime imitates CUDA's driver or HIP's runtime, on the simulator's devices.
type deviceRuntime struct {
	imitation Imitation
	devices   []*device
	violation func(function string, err error)

	mu          sync.Mutex
	started     bool
	bound       map[capi.Thread]*device
	streams     map[uintptr]*stream
	byQueue     map[*coll.Stream]*stream
	events      map[uintptr]*event
	allocations []*allocation // by address
}

// device is one GPU. The runtime's mutex guards it.
type device struct {
	*coll.Device
	ordinal  int
	context  uintptr // CUDA's primary context
	retained int
	legacy   *stream      // the NULL stream, once used
	draining []*event     // the ends of streams that were destroyed with work left
	comms    []*capi.Comm // the open ones that have launched work
	backlog  backlog
}

func newDeviceRuntime(b coll.Backend, s spec, violation func(string, error)) *deviceRuntime {
	rt := &deviceRuntime{
		imitation: s.Imitation, violation: violation, bound: make(map[capi.Thread]*device),
		streams: make(map[uintptr]*stream), byQueue: make(map[*coll.Stream]*stream), events: make(map[uintptr]*event),
	}
	for ordinal := range s.Devices {
		d, err := coll.OpenDevice(b, ordinal)
		if err != nil {
			panic("standin: " + err.Error()) // a test's own options are wrong
		}
		rt.devices = append(rt.devices, &device{Device: d, ordinal: ordinal, context: capi.NewHandle()})
	}
	return rt
}

// The results that CUDA and HIP share.
const (
	invalidValue   = 1
	outOfMemory    = 2
	notInitialized = 3
	noDevice       = 100
	invalidDevice  = 101
	invalidContext = 201
	invalidHandle  = 400
	notReady       = 600
)

var resultNames = map[int]struct{ cuda, hip uintptr }{}

func init() {
	for result, names := range map[int][2]string{
		0:              {"CUDA_SUCCESS", "hipSuccess"},
		invalidValue:   {"CUDA_ERROR_INVALID_VALUE", "hipErrorInvalidValue"},
		outOfMemory:    {"CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"},
		notInitialized: {"CUDA_ERROR_NOT_INITIALIZED", "hipErrorNotInitialized"},
		noDevice:       {"CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice"},
		invalidDevice:  {"CUDA_ERROR_INVALID_DEVICE", "hipErrorInvalidDevice"},
		invalidContext: {"CUDA_ERROR_INVALID_CONTEXT", "hipErrorInvalidContext"},
		invalidHandle:  {"CUDA_ERROR_INVALID_HANDLE", "hipErrorInvalidHandle"},
		notReady:       {"CUDA_ERROR_NOT_READY", "hipErrorNotReady"},
		unknownError:   {"CUDA_ERROR_UNKNOWN", "hipErrorUnknown"},
	} {
		resultNames[result] = struct{ cuda, hip uintptr }{CString(names[0]), CString(names[1])}
	}
}

const unknownError = 999

// deviceError is a failure of the device runtime. Unless it is fair, its caller is at fault.
type deviceError struct {
	result int
	text   string
	fair   bool
}

func (e *deviceError) Error() string { return e.text }

// Unwrap gives the result that NCCL has for a failure of its runtime.
func (e *deviceError) Unwrap() error { return &capi.Failure{Result: backend.UnhandledDeviceError} }

func misuse(result int, format string, args ...any) error {
	return &deviceError{result: result, text: fmt.Sprintf(format, args...)}
}

func fairly(result int, text string) error { return &deviceError{result, text, true} }

var (
	errNotReady = fairly(notReady, "not ready")
	errNoDevice = fairly(noDevice, "no device was found")
)

// deviceCall is one call of the runtime.
type deviceCall struct {
	*deviceRuntime
	capi.Args
	thread   capi.Thread
	function string
}

// deviceFunctions has each function under its names in cuda.c and hip.c.
var deviceFunctions = func(table map[string]func(deviceCall) error) map[string]func(deviceCall) error {
	byName := make(map[string]func(deviceCall) error)
	for names, run := range table {
		for name := range strings.FieldsSeq(names) {
			byName[name] = run
		}
	}
	return byName
}(map[string]func(deviceCall) error{
	"cuInit hipInit": deviceCall.start,
	"cuDriverGetVersion hipRuntimeGetVersion": deviceCall.version,
	"cuGetErrorName": deviceCall.errorName,

	"cuDeviceGetCount hipGetDeviceCount":                  deviceCall.count,
	"cuDeviceGet":                                         deviceCall.get,
	"cuDeviceGetName hipDeviceGetName":                    deviceCall.name,
	"cuDeviceGetUuid cuDeviceGetUuid_v2 hipDeviceGetUuid": deviceCall.uuid,
	"cuDeviceGetAttribute hipDeviceGetAttribute":          deviceCall.attribute,
	"hipDeviceGetPCIBusId":                                deviceCall.busID,
	"hipGetDevicePropertiesR0600":                         deviceCall.properties,

	"cuDevicePrimaryCtxRetain":     deviceCall.retainContext,
	"cuDevicePrimaryCtxRelease_v2": deviceCall.releaseContext,
	"cuCtxSetCurrent":              deviceCall.setContext,
	"cuCtxGetCurrent":              deviceCall.getContext,
	"hipSetDevice":                 deviceCall.setDevice,
	"hipGetDevice":                 deviceCall.getDevice,

	"cuMemAlloc_v2 hipMalloc":       deviceCall.allocDevice,
	"cuMemFree_v2 hipFree":          deviceCall.freeDevice,
	"cuMemHostAlloc hipHostMalloc":  deviceCall.allocPinned,
	"cuMemFreeHost hipHostFree":     deviceCall.freePinned,
	"cuMemGetInfo_v2 hipMemGetInfo": deviceCall.memoryInfo,
	"cuPointerGetAttribute":         deviceCall.pointerAttribute,

	"cuMemcpyHtoDAsync_v2 hipMemcpyHtoDAsync": copier(onDevice, onHost),
	"cuMemcpyDtoHAsync_v2 hipMemcpyDtoHAsync": copier(onHost, onDevice),
	"cuMemcpyDtoDAsync_v2 hipMemcpyDtoDAsync": copier(onDevice, onDevice),
	"cuMemsetD8Async hipMemsetD8Async":        deviceCall.fill,

	"cuStreamCreate hipStreamCreateWithFlags":  deviceCall.createStream,
	"cuStreamDestroy_v2 hipStreamDestroy":      deviceCall.destroyStream,
	"cuStreamQuery hipStreamQuery":             deviceCall.queryStream,
	"cuStreamSynchronize hipStreamSynchronize": deviceCall.syncStream,
	"cuStreamWaitEvent hipStreamWaitEvent":     deviceCall.waitEvent,

	"cuEventCreate hipEventCreateWithFlags":  deviceCall.createEvent,
	"cuEventDestroy_v2 hipEventDestroy":      deviceCall.destroyEvent,
	"cuEventRecord hipEventRecord":           deviceCall.recordEvent,
	"cuEventQuery hipEventQuery":             deviceCall.queryEvent,
	"cuEventSynchronize hipEventSynchronize": deviceCall.syncEvent,
	"cuEventElapsedTime hipEventElapsedTime": deviceCall.elapsedTime,
})

func (rt *deviceRuntime) run(c Call) uintptr {
	if c.Function == "hipGetErrorName" {
		if names, known := resultNames[c.Args.Int(0)]; known {
			return names.hip
		}
		return resultNames[unknownError].hip
	}
	err := deviceFunctions[c.Function](deviceCall{rt, c.Args, c.Thread, c.Function})
	if err == nil {
		return 0
	}
	failure, ok := errors.AsType[*deviceError](err)
	if !ok {
		failure = &deviceError{result: invalidValue}
	}
	if !failure.fair {
		rt.violation(c.Function, err)
	}
	return uintptr(failure.result)
}

// usable refuses calls before cuInit, which HIP does not need, and on a host with no GPU.
func (rt *deviceRuntime) usable() error {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch hip := rt.imitation.RCCL(); {
	case len(rt.devices) == 0 && hip:
		return errNoDevice
	case len(rt.devices) == 0:
		return fairly(notInitialized, "cuInit has failed")
	case !hip && !rt.started:
		return misuse(notInitialized, "cuInit has not been called")
	}
	return nil
}

func (rt *deviceRuntime) device(ordinal int) (*device, error) {
	if err := rt.usable(); err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= len(rt.devices) {
		return nil, misuse(invalidDevice, "device %d is not one of the %d", ordinal, len(rt.devices))
	}
	return rt.devices[ordinal], nil
}

// current returns a thread's device. The real runtimes mostly fall back on device 0.
func (rt *deviceRuntime) current(t capi.Thread) (*device, error) {
	if err := rt.usable(); err != nil {
		return nil, err
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch d := rt.bound[t]; {
	case d == nil:
		return nil, misuse(invalidContext, "the thread has no device bound")
	case d.retained == 0 && !rt.imitation.RCCL():
		return nil, misuse(invalidContext, "the thread's context, of device %d, was released", d.ordinal)
	default:
		return d, nil
	}
}

// boundTo refuses a thread that is not bound to a device.
func (rt *deviceRuntime) boundTo(t capi.Thread, ordinal int) error {
	d, err := rt.current(t)
	if err == nil && d.ordinal != ordinal {
		err = misuse(invalidContext, "the thread is bound to device %d, and the call is for device %d", d.ordinal, ordinal)
	}
	return err
}

func (rt *deviceRuntime) live() Live {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	live := Live{Streams: len(rt.streams), Events: len(rt.events)}
	for _, d := range rt.devices {
		live.Contexts += d.retained
	}
	for _, a := range rt.allocations {
		if a.host != nil {
			live.PinnedAllocations++
		} else {
			live.DeviceAllocations++
		}
	}
	return live
}

// platform is the runtime as package capi sees it.
type platform struct{ *deviceRuntime }

func (p platform) Device(ordinal int) (*coll.Device, error) {
	switch {
	case len(p.devices) == 0:
		return nil, errNoDevice
	case ordinal < 0 || ordinal >= len(p.devices):
		return nil, &capi.Failure{Result: backend.InvalidArgument, Text: fmt.Sprintf("there is no device %d", ordinal)}
	}
	return p.devices[ordinal].Device, nil
}

func (p platform) Current(t capi.Thread) (*coll.Device, error) {
	d, err := p.current(t)
	if err != nil {
		return nil, err
	}
	return d.Device, nil
}

func (p platform) Buffer(d *coll.Device, address uintptr, size int) (coll.Buffer, error) {
	r, err := p.region(address, uintptr(size))
	if err == nil && r.device.Device != d {
		err = misuse(invalidValue, "the memory at %#x is device %d's, and the call is for device %d", address, r.device.ordinal, d.Info().Ordinal)
	}
	return r.buffer, err
}

func (p platform) Stream(d *coll.Device, handle uintptr) (*coll.Stream, error) {
	s, err := p.stream(p.devices[d.Info().Ordinal], handle)
	if err != nil {
		return nil, err
	}
	return s.queue, nil
}

func (p platform) Alloc(d *coll.Device, size int) (uintptr, error) {
	return p.allocate(p.devices[d.Info().Ordinal], backend.WindowMemory, uintptr(size))
}

func (p platform) Free(address uintptr) error {
	return deviceCall{deviceRuntime: p.deviceRuntime, function: "ncclMemFree"}.free(address, backend.WindowMemory)
}
