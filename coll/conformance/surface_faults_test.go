package conformance_test

import (
	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/planted"
)

// untypedParams gives every parameter as text only.
type untypedParams struct{ backend.ParamStore }

func (p untypedParams) Lookup(key string) (backend.Param, error) {
	param, err := p.ParamStore.Lookup(key)
	param.Value = nil
	return param, err
}

var surfaceFaults = []plantedFault{
	{"Init numbers ranks its own way", planted.Fault{Handles: &planted.HandleFaults{SwapsRanks: true}}, "^init/id", `Init: got rank \d of 3, want rank`},
	{"Shrink ignores its mode", planted.Fault{Handles: &planted.HandleFaults{NeverAborts: true}}, "shrink-abort/ranks=2", `Err does not say`},
	{"a lost rank is not reported", planted.Fault{Handles: &planted.HandleFaults{HidesErr: true}}, "F18", `failed, but Err is nil`},
	{"Revoke does nothing", planted.Fault{Handles: &planted.HandleFaults{IgnoresRevoke: true}}, "revoke/split", `Revoke.*: got "`},
	{"Suspend does nothing", planted.Fault{Handles: &planted.HandleFaults{IgnoresSuspend: true}}, "suspend/ranks=3", `want Suspended true`},
	{"a constant estimate", planted.Fault{Handles: &planted.HandleFaults{FlatEstimate: true}}, "library/estimate", `want them to rise`},
	{"declares windows that it lacks", planted.Fault{Handles: &planted.HandleFaults{}}, "windows/collective/flags=1", `lacks RegisterWindow`},
	{"untyped parameters", declaring(func(info *backend.Info) { info.Params = untypedParams{info.Params} }), "library/parameters", `want a Value of type`},
	{"a put's offset in elements", planted.Changing(backend.PutSignal, func(c *backend.Call) { c.WindowOffset /= 4 }), "put/ranks=1", `window after every rank's put: index`},
	{"a put that only signals", planted.Changing(backend.PutSignal, func(c *backend.Call) { c.Kind = backend.Signal }), "one-sided/order", `index 2047: got`},
	{"a wait takes one signal", planted.Changing(backend.WaitSignal, func(c *backend.Call) { c.Count = 1 }), "one-sided/signals", `before its last signal`},
	{"Record does nothing", planted.Intercept(backend.Record, planted.DoNothing), "event-sync", `the event after it was reached|data race`},
	{"Wait does nothing", planted.Intercept(backend.WaitEvent, planted.DoNothing), "event-orders", `data race`},
	{"a kernel is dropped", planted.Intercept(backend.RunKernel, planted.DoNothing), "streams/kernel", `called 0 times`},
}
