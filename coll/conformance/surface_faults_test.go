package conformance_test

import (
	"context"
	"slices"
	"time"

	"github.com/goccl/goccl/backend"
)

// fullConn is what the simulator's connections can do.
type fullConn interface {
	backend.Conn
	backend.Resizer
	backend.Revoker
	backend.Suspender
	backend.Estimator
}

// connFaults selects what a faultyConn gets wrong.
type connFaults struct {
	neverAborts, hidesErr, ignoresRevoke, ignoresSuspend, flatEstimate, swapsRanks bool
}

type faultyConn struct {
	fullConn
	*connFaults
}

func (f faulty) Connect(ctx context.Context, joins []backend.Join) ([]backend.Conn, error) {
	if f.conn == nil {
		return f.Backend.Connect(ctx, joins)
	}
	if joins = slices.Clone(joins); f.conn.swapsRanks && len(joins) == 1 {
		joins[0].Rank = joins[0].Size - 1 - joins[0].Rank
	}
	conns, err := f.Backend.Connect(ctx, joins)
	for i, c := range conns {
		conns[i] = faultyConn{c.(fullConn), f.conn}
	}
	return conns, err
}

func unwrapConns(l *backend.Launch) *backend.Launch {
	plain := *l
	plain.Calls = slices.Clone(l.Calls)
	for i, call := range plain.Calls {
		if c, ok := call.Conn.(faultyConn); ok {
			plain.Calls[i].Conn = c.fullConn
		}
	}
	return &plain
}

func (c faultyConn) Split(ctx context.Context, req backend.SplitRequest) (backend.Conn, error) {
	child, err := c.fullConn.Split(ctx, req)
	if child == nil {
		return nil, err
	}
	return faultyConn{child.(fullConn), c.connFaults}, nil
}

func (c faultyConn) Shrink(ctx context.Context, req backend.ShrinkRequest) (backend.Conn, error) {
	req.Abort = req.Abort && !c.neverAborts
	return c.fullConn.Shrink(ctx, req)
}

func (c faultyConn) Err() error { return unless(c.hidesErr, c.fullConn.Err) }

func (c faultyConn) Revoke() error { return unless(c.ignoresRevoke, c.fullConn.Revoke) }

func (c faultyConn) Suspend(ctx context.Context, site backend.Site) error {
	return unless(c.ignoresSuspend, func() error { return c.fullConn.Suspend(ctx, site) })
}

func (c faultyConn) Estimate(l *backend.Launch) (time.Duration, error) {
	if c.flatEstimate {
		return time.Microsecond, nil
	}
	return c.fullConn.Estimate(unwrapConns(l))
}

func unless(skipped bool, call func() error) error {
	if skipped {
		return nil
	}
	return call()
}

// untypedParams gives every parameter as text only.
type untypedParams struct{ backend.ParamStore }

func (p untypedParams) Lookup(key string) (backend.Param, error) {
	param, err := p.ParamStore.Lookup(key)
	param.Value = nil
	return param, err
}

func changing(kind backend.Kind, change func(*backend.Call)) faulty {
	return faulty{before: func(c *backend.Call) {
		if c.Kind == kind {
			change(c)
		}
	}}
}

var surfaceFaults = []plantedFault{
	{"Init numbers ranks its own way", faulty{conn: &connFaults{swapsRanks: true}}, "^init/id", `Init: got rank \d of 3, want rank`},
	{"Shrink ignores its mode", faulty{conn: &connFaults{neverAborts: true}}, "shrink-abort/ranks=2", `Err does not say`},
	{"a lost rank is not reported", faulty{conn: &connFaults{hidesErr: true}}, "F18", `failed, but Err is nil`},
	{"Revoke does nothing", faulty{conn: &connFaults{ignoresRevoke: true}}, "revoke/split", `Revoke.*: got "`},
	{"Suspend does nothing", faulty{conn: &connFaults{ignoresSuspend: true}}, "suspend/ranks=3", `want Suspended true`},
	{"a constant estimate", faulty{conn: &connFaults{flatEstimate: true}}, "library/estimate", `want them to rise`},
	{"declares windows that it lacks", faulty{conn: &connFaults{}}, "windows/collective/flags=1", `lacks RegisterWindow`},
	{"untyped parameters", declaring(func(info *backend.Info) { info.Params = untypedParams{info.Params} }), "library/parameters", `want a Value of type`},
	{"a put's offset in elements", changing(backend.PutSignal, func(c *backend.Call) { c.WindowOffset /= 4 }), "put/ranks=1", `window after every rank's put: index`},
	{"a put that only signals", changing(backend.PutSignal, func(c *backend.Call) { c.Kind = backend.Signal }), "one-sided/order", `index 2047: got`},
	{"a wait takes one signal", changing(backend.WaitSignal, func(c *backend.Call) { c.Count = 1 }), "one-sided/signals", `before its last signal`},
	{"Record does nothing", intercept(backend.Record, doNothing), "event-sync", `the event after it was reached|data race`},
	{"Wait does nothing", intercept(backend.WaitEvent, doNothing), "event-orders", `data race`},
	{"a kernel is dropped", intercept(backend.RunKernel, doNothing), "streams/kernel", `called 0 times`},
}
