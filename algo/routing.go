package algo

// maxInferredChannels bounds the channels that Compile opens in order to fuse steps.
const maxInferredChannels = 8

type linkKey struct {
	rank, peer, channel int32
	sends               bool
}

// linkEnd is one end of a link. Steps can fuse only between ends that are paired in one lane.
type linkEnd struct {
	channel int32
	pair    *linkEnd
	lane    *laneWriter

	inFlight int     // of a sending end
	waiting  []*move // for room
}

type router map[linkKey]*linkEnd

// route puts each chain of relays on the lowest channel on which all of it can fuse.
func route(moves []*move) {
	r := make(router)
	for _, first := range moves {
		if !first.remote() || first.relayed {
			continue
		}
		channel := int32(0)
		for channel < maxInferredChannels && !r.fits(first, channel) {
			channel++
		}
		channel %= maxInferredChannels
		var arrival *linkEnd
		for m := first; m != nil; m, arrival = m.relay, m.in {
			m.out, m.in = r.end(m.sendKey(channel)), r.end(m.receiveKey(channel))
			if arrival != nil && arrival.pair == nil && m.out.pair == nil {
				arrival.pair, m.out.pair = m.out, arrival
			}
		}
	}
}

func (m *move) sendKey(channel int32) linkKey { return linkKey{m.src.rank, m.dst.rank, channel, true} }

func (m *move) receiveKey(channel int32) linkKey {
	return linkKey{m.dst.rank, m.src.rank, channel, false}
}

func (r router) end(key linkKey) *linkEnd {
	e := r[key]
	if e == nil {
		e = &linkEnd{channel: key.channel}
		r[key] = e
	}
	return e
}

func (r router) fits(first *move, channel int32) bool {
	for m := first; m.relay != nil; m = m.relay {
		in, out := r.end(m.receiveKey(channel)), r.end(m.relay.sendKey(channel))
		if in.pair != out && (in.pair != nil || out.pair != nil) {
			return false
		}
	}
	return true
}
