package algo

// Dissemination is a Barrier that signals the ranks 1, 2, 4 and so on ahead. It takes L steps
// for any number of ranks.
func Dissemination(params Params) (*Schedule, error) {
	spec, err := params.spec("dissemination", Barrier)
	if err != nil {
		return nil, err
	}
	return Build(spec, func(p *Rank) {
		l := p.Lane(noPeer, noPeer)
		for distance := 1; distance < spec.Ranks; distance *= 2 {
			l.To(p.ID+distance, 0).Signal()
			l.From(p.ID-distance, 0).WaitSignal()
		}
	})
}
