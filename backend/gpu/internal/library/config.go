package library

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// Config returns cfg in the library's form, and refuses a field that the library would
// drop. Keep returns a C copy of a string, which must outlive the communicator.
func (l *Library) Config(cfg *backend.Config, blocking bool, keep func(string) uint64) (native.Config, *backend.Error) {
	for _, field := range []struct {
		name  string
		set   bool
		since backend.Version
	}{
		{"TrafficClass", cfg.TrafficClass != nil, 22602},
		{"CommName", cfg.CommName != "", 22703},
		{"CollNetEnable", cfg.CollNetEnable != nil, 22703},
		{"CTAPolicy", cfg.CTAPolicy != nil, 22703},
		{"ShrinkShare", cfg.ShrinkShare != nil, 22703},
		{"NVLSCTAs", cfg.NVLSCTAs != nil, 22703},
		{"CTAPolicy with flag 2", cfg.CTAPolicy != nil && *cfg.CTAPolicy&native.CTAPolicyZero != 0, 22803},
		{"ChannelsPerNetPeer", cfg.ChannelsPerNetPeer != nil, 22803},
		{"NVLinkCentricSched", cfg.NVLinkCentricSched != nil, 22803},
		{"GraphUsageMode", cfg.GraphUsageMode != nil, 22902},
		{"NumRMAContexts", cfg.NumRMAContexts != nil, 22902},
		{"MaxP2PPeers", cfg.MaxP2PPeers != nil, 23003},
		{"GraphStreamOrdering", cfg.GraphStreamOrdering != nil, 23007},
	} {
		if field.set && l.Version < field.since {
			return native.Config{}, l.Lacks(fmt.Sprintf("Config.%s, which came in %v", field.name, field.since))
		}
	}
	text := func(s string) uint64 {
		if s == "" {
			return 0
		}
		return keep(s)
	}
	return native.Config{
		Size: uint64(unsafe.Sizeof(native.Config{})), Magic: native.ConfigMagic, Version: native.LayoutVersion,
		Blocking: flag(&blocking), CgaClusterSize: number(cfg.CGAClusterSize),
		MinCTAs: number(cfg.MinCTAs), MaxCTAs: number(cfg.MaxCTAs),
		NetName: text(cfg.NetName), CommName: text(cfg.CommName),
		SplitShare: flag(cfg.SplitShare), ShrinkShare: flag(cfg.ShrinkShare),
		TrafficClass: number(cfg.TrafficClass), CollnetEnable: flag(cfg.CollNetEnable),
		CTAPolicy: number(cfg.CTAPolicy), NvlsCTAs: number(cfg.NVLSCTAs),
		NChannelsPerNetPeer: number(cfg.ChannelsPerNetPeer), NvlinkCentricSched: flag(cfg.NVLinkCentricSched),
		GraphUsageMode: number(cfg.GraphUsageMode), NumRmaCtx: number(cfg.NumRMAContexts),
		MaxP2pPeers: number(cfg.MaxP2PPeers), GraphStreamOrdering: flag(cfg.GraphStreamOrdering),
	}, nil
}

func number(value *int) int32 {
	if value == nil {
		return native.Unset
	}
	return int32(*value)
}

func flag(value *bool) int32 {
	switch {
	case value == nil:
		return native.Unset
	case *value:
		return 1
	}
	return 0
}
