//go:build !race

package kernel

const raceEnabled = false

func raceRead([]byte) {}

func raceWrite([]byte) {}
