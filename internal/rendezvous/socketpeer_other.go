//go:build !linux

package rendezvous

func socketPeer(int) int { return 0 }
