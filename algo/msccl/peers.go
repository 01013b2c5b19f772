package msccl

import "github.com/goccl/goccl/internal/schedule"

// peers says which block has each of a lane's links.
type peers struct{ receiving, sending map[int]int }

// addBlocks gives g the blocks for a lane, at least one, each with at most one peer in each
// direction. Peers share a block if a step forwards between them, else if they are one rank,
// else in the order of use.
func addBlocks(g *gpu, steps []schedule.Step, channel int) peers {
	p := peers{map[int]int{}, map[int]int{}}
	first := len(g.blocks)
	add := func(recv, send int) {
		id := len(g.blocks)
		g.blocks = append(g.blocks, block{id: id, recv: recv, send: send, channel: channel})
		p.receiving[recv], p.sending[send] = id, id
	}
	free := func(blocks map[int]int, peer int) bool {
		_, taken := blocks[peer]
		return !taken
	}

	var senders, receivers []int
	sendsTo := map[int]bool{}
	for _, s := range steps {
		if s.Action&forwards == forwards && free(p.receiving, s.Sender) && free(p.sending, s.Receiver) {
			add(s.Sender, s.Receiver)
		}
		if s.Action.Has(schedule.Receive) {
			senders = append(senders, s.Sender)
		}
		if s.Action.Has(schedule.Send) {
			receivers, sendsTo[s.Receiver] = append(receivers, s.Receiver), true
		}
	}
	for _, peer := range senders {
		if sendsTo[peer] && free(p.receiving, peer) && free(p.sending, peer) {
			add(peer, peer)
		}
	}
	firstFree := func(list *[]int, blocks map[int]int) int {
		for ; len(*list) > 0; *list = (*list)[1:] {
			if free(blocks, (*list)[0]) {
				return (*list)[0]
			}
		}
		return none
	}
	for {
		recv, send := firstFree(&senders, p.receiving), firstFree(&receivers, p.sending)
		if recv == none && send == none && len(g.blocks) > first {
			return p
		}
		add(recv, send)
	}
}

// blockFor returns the block for an action that is part of s, or otherwise if it is local.
func (p peers) blockFor(action schedule.Action, s schedule.Step, otherwise int) int {
	switch {
	case action.Has(schedule.Receive):
		return p.receiving[s.Sender]
	case action.Has(schedule.Send):
		return p.sending[s.Receiver]
	}
	return otherwise
}

// apart reports whether s forwards between two blocks.
func (p peers) apart(s schedule.Step) bool {
	return s.Action&forwards == forwards && p.receiving[s.Sender] != p.sending[s.Receiver]
}
