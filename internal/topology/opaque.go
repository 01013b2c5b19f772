package topology

// Opaque holds a System out of users' reach. Package cost's System is one, so that other
// packages of this module can open it.
type Opaque struct{ system *System }

// Hide returns an Opaque that holds s.
func Hide(s *System) *Opaque { return &Opaque{s} }

// System returns what o holds, or nil.
func (o *Opaque) System() *System {
	if o == nil {
		return nil
	}
	return o.system
}
