package backend

// Config holds the fields of NCCL's ncclConfig_t. A nil pointer or an empty
// string is unset, which is not the same as 0: write Config{MaxCTAs: new(8)}.
// The comments give the accepted values, then NCCL's default.
type Config struct {
	// Blocking is only recorded: contexts do the job of NCCL's nonblocking mode.
	Blocking *bool
	// CGAClusterSize is the thread blocks in a cluster: 0 or more; 4.
	CGAClusterSize *int
	// MinCTAs and MaxCTAs bound the channels: above 0, and capped at 64; 1 and 64.
	// As in NCCL, MinCTAs needs a MaxCTAs that is no smaller.
	MinCTAs, MaxCTAs *int
	// NetName selects the network module.
	NetName string
	// SplitShare and ShrinkShare make children share the parent's resources,
	// and so its launch order; false.
	SplitShare, ShrinkShare *bool
	// TrafficClass is the network's quality of service class: any.
	TrafficClass *int
	// CommName names the communicator in errors and logs.
	CommName string
	// CollNetEnable allows in-network reduction; false.
	CollNetEnable *bool
	// CTAPolicy is a set of flags, 1 for efficiency and 2 for zero CTAs: 0 to 3; 0.
	CTAPolicy *int
	// NVLSCTAs is the thread blocks of NVLS kernels: above 0; automatic.
	NVLSCTAs *int
	// ChannelsPerNetPeer is the channels to a peer on another node: 1 to 64; automatic.
	ChannelsPerNetPeer *int
	// NVLinkCentricSched selects NVLink-centric scheduling; false.
	NVLinkCentricSched *bool
	// GraphUsageMode is 0 for no CUDA graphs, 1 for one and 2 for several; 2.
	GraphUsageMode *int
	// NumRMAContexts is the contexts for one-sided calls, which 0 turns off: 0 or more; 1.
	NumRMAContexts *int
	// MaxP2PPeers is the most peers that a rank sends to at once: above 0; automatic.
	MaxP2PPeers *int
	// GraphStreamOrdering orders the launches of a CUDA graph; true.
	GraphStreamOrdering *bool

	_ struct{}
}
