package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/route"
	"stride/internal/spec"
)

var errFallback = &control.Error{
	Cause:   control.Usage,
	Message: "it shows no RDMA device; run stride doctor there, or give -d soft0 to measure TCP",
}

// Survey learns each host's ports, and numbers the ranks: host by host, and within one by PCI address.
// It fails where no host answers, or where none can take the user's choices.
func (c *Cluster) Survey(ctx context.Context, config Config) error {
	All(c.Nodes, func(i int, n *Node) {
		if n.conn != nil && n.Lost() == nil {
			n.findPorts(ctx, config, i, len(c.Nodes))
		}
	})
	for _, n := range c.Nodes {
		if n.Unusable == nil {
			c.Ranks = append(c.Ranks, n.Ranks...)
		}
	}
	return cmp.Or(context.Cause(ctx), c.NoneAnswer(), c.ChoicesRefused())
}

// findPorts surveys the node that has an index among so many hosts.
func (n *Node) findPorts(ctx context.Context, config Config, index, hosts int) {
	request := protocol.SurveyRequest{
		Choices: config.Spec.Only(spec.Local), Traffic: config.Spec.Only(spec.Shared),
		Doctor: config.Doctor, Baseline: config.Baseline,
	}
	mayFallBack := config.Local && !spec.MinBandwidth.In(config.Spec)
	n.index = index
	n.Unusable = n.survey(ctx, request, mayFallBack)
	if config.Local && n.Unusable == nil {
		// Each local agent gets one port. Those named by -d are dealt out in turn; without -d, all use the first.
		port := index % max(1, min(n.Offer.Rails, len(n.Ranks)))
		n.Ranks = n.Ranks[port : port+1]
		n.MissingPorts = nil
		n.Ranks[0].Shared = n.Offer.Rails < hosts
	}
}

// survey finds the host's ranks, or says why it has none.
func (n *Node) survey(ctx context.Context, request protocol.SurveyRequest, mayFallBack bool) (err error) {
	n.Choices = request.Choices
	n.SurveyReply, err = Ask(ctx, n, protocol.Survey, request)
	n.Offer.Facts.Name = n.Name
	switch {
	case err != nil:
		return err
	case n.Problem != "":
		return &control.Error{Cause: n.Cause, Message: n.Problem}
	case n.Offer.Fallback && !mayFallBack:
		return errFallback
	}
	n.findRanks()
	if len(n.Ranks) == 0 {
		ports := strings.Join(n.Offer.Inventory.Describe(), "; ")
		return fmt.Errorf("it has no working fabric port: %s; run stride doctor there, or name ports with -d", ports)
	}
	return nil
}

// findRanks makes a rank of each port that -d names, or else of each working fabric port.
func (n *Node) findRanks() {
	if n.Offer.Rails > 0 || n.Offer.Fallback {
		for i := range n.Offer.Candidates {
			n.addRank(i, i)
		}
		return
	}
	for place, member := range n.Offer.Members(n.Offer.Port) {
		if member.Works {
			isMember := func(c route.Candidate) bool { return c.Device == member.Device && c.Port == member.Port }
			n.addRank(slices.IndexFunc(n.Offer.Candidates, isMember), place)
			continue
		}
		port := n.Offer.Inventory.Find(member.Device, member.Port)
		reason := cmp.Or(n.Offer.Unusable[port.String()], port.Reason)
		n.MissingPorts = append(n.MissingPorts, &MissingPort{FabricPort: member, Node: n, Reason: reason, place: place})
	}
}

func (n *Node) addRank(candidate, place int) {
	offered := n.Offer.Candidates[candidate]
	device := n.Offer.Facts.Device(offered.Device)
	if device == nil || device.Port(offered.Port) == nil {
		return
	}
	r := &Rank{Node: n, Offer: n.Offer, Device: device, Port: device.Port(offered.Port), place: place}
	r.Offer.Candidates = n.Offer.Candidates[candidate : candidate+1]
	r.Offer.Rails = 0
	n.Ranks = append(n.Ranks, r)
}
