package site

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/result"
	"stride/internal/topology"
	"stride/internal/topology/cabling"
	"stride/internal/topology/infiniband"
)

// subnet is an InfiniBand subnet that a host can ask about.
type subnet struct {
	asker *cluster.Rank
	// request has the port to ask through.
	request protocol.ToolRequest
	fabric  *cabling.Fabric
	// later is the cabling after the traffic. It and the counters are nil where they could not be read.
	later         *infiniband.Fabric
	before, after *infiniband.Counters
	failure       error
}

const (
	// hostsToTry is how many of a rail's hosts are asked before its switches are given up.
	hostsToTry = 3
	// searchTime bounds the failed attempts of all rails together, since each may take a tool's whole timeout.
	searchTime = 30 * time.Second
)

// discover asks for each subnet once: through the first port that no subnet so far has shown.
func (s *Site) discover(ctx context.Context, ranks []*cluster.Rank) {
	shown := make([]bool, len(ranks))
	failures := map[int]int{}
	causes := make([]error, len(ranks))
	var wasted time.Duration
	for i, port := range s.ports {
		if !port.InfiniBand || shown[i] || failures[port.Rail] == hostsToTry || wasted > searchTime {
			continue
		}
		began := time.Now()
		found, nodes, err := s.discoverThrough(ctx, ranks[i], i)
		if err != nil {
			causes[i] = ranks[i].Wrap(err)
			failures[port.Rail]++
			wasted += time.Since(began)
			continue
		}
		s.subnets = append(s.subnets, found)
		for other, node := range nodes {
			shown[other] = shown[other] || node != topology.NoNode
		}
	}
	for i, cause := range causes {
		if cause != nil && !shown[i] {
			s.noteNotRead("the InfiniBand switches were not read", cause)
			break
		}
	}
	cluster.All(s.subnets, func(_ int, one *subnet) { one.readFirst(ctx) })
}

// noteNotRead says it once, however many subnets fail.
func (s *Site) noteNotRead(what string, cause error) {
	if slices.ContainsFunc(s.findings, func(f result.Finding) bool { return f.ID == notReadID }) {
		return
	}
	s.note(notReadID, result.Info,
		"install infiniband-diags and scan as root or with access to /dev/infiniband/umad*, "+
			"or give --topology the saved output of ibnetdiscover and dump_fts",
		"%s, so a narrow link or one with errors shows only if traffic suffers; %v", what, cause)
}

// discoverThrough gives the subnet of a port, and the node that each port has in it.
func (s *Site) discoverThrough(ctx context.Context, rank *cluster.Rank, port int) (*subnet, []topology.NodeID, error) {
	one := &subnet{asker: rank, request: protocol.ToolRequest{Device: rank.Device.Name, Port: rank.Port.Number}}
	began := time.Now()
	fabric, err := one.readCabling(ctx)
	// Some adapters take management packets only through a device of their own, which the tool finds itself.
	usesOtherDevice := err != nil && time.Since(began) < searchTime
	if usesOtherDevice {
		one.request = protocol.ToolRequest{}
		fabric, _ = one.readCabling(ctx) // the first failure says more
	}
	if fabric == nil {
		return nil, nil, err
	}
	nodes := cabling.Match(fabric, s.ports)
	if own := nodes[port]; own == topology.NoNode || usesOtherDevice && fabric.Nodes[own].LID != rank.Port.LID {
		return nil, nil, cmp.Or(err, errors.New("ibnetdiscover does not show this port"))
	}
	one.fabric = &cabling.Fabric{Fabric: fabric, Source: "ibnetdiscover on " + rank.String(), Live: true}
	return one, nodes, nil
}

// run gives a tool's output, and its warnings.
func (one *subnet) run(ctx context.Context, tool protocol.ToolName) (output, warnings []byte, err error) {
	const replyGrace = 10 * time.Second
	request := one.request
	request.Tool = tool
	reply, err := protocol.Tool.Call(ctx, one.asker.Node.Client, protocol.ToolTimeout+replyGrace, request)
	if err != nil {
		return nil, nil, err
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(reply.Output))
	if err != nil {
		return nil, nil, fmt.Errorf("the output of %s: %w", tool, err)
	}
	output, err = io.ReadAll(io.LimitReader(unpacker, protocol.MaxToolBytes))
	return output, []byte(reply.Warnings), err
}

func (one *subnet) readCabling(ctx context.Context) (*infiniband.Fabric, error) {
	fabric := infiniband.New()
	if err := one.readInto(ctx, fabric, protocol.Discover); err != nil {
		return nil, err
	}
	return fabric, nil
}

func (one *subnet) readInto(ctx context.Context, fabric *infiniband.Fabric, tool protocol.ToolName) error {
	output, _, err := one.run(ctx, tool)
	if err != nil {
		return err
	}
	if err := fabric.Read(string(tool), output); err != nil {
		return err
	}
	return fabric.Finish()
}

func (one *subnet) readCounters(ctx context.Context) (*infiniband.Counters, error) {
	output, warnings, err := one.run(ctx, protocol.QueryErrors)
	if err != nil {
		return nil, err
	}
	return infiniband.ReadCounters(output, warnings)
}

// readFirst reads the tables and the counters. Without the tables, the layout says that paths are not exact.
func (one *subnet) readFirst(ctx context.Context) {
	_ = one.readInto(ctx, one.fabric.Fabric, protocol.DumpTables)
	one.before, one.failure = one.readCounters(ctx)
}

// readAgain reads the counters and the cabling after the traffic. A subnet that failed before is left alone.
func (one *subnet) readAgain(ctx context.Context) {
	if one.failure == nil {
		one.after, one.failure = one.readCounters(ctx)
	}
	if one.failure == nil {
		one.later, one.failure = one.readCabling(ctx)
	}
}
