// Package site gives a scan what the site itself knows of its fabric: the topology files, and on InfiniBand
// the answers of its own tools, which the hosts' agents run (tools.go).
//
// Learn runs before the traffic, and lays the ports out. Conclude runs after it, and adds the faults that
// the switches show (cables.go) to those that the traffic showed (faults.go).
package site

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"stride/internal/cluster"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/topology"
	"stride/internal/topology/cabling"
)

// Site is the fabric around a scan's ports, which are numbered as the cluster's ranks are.
type Site struct {
	*cabling.Layout
	ports    []cabling.Port
	subnets  []*subnet
	findings []result.Finding
}

// The IDs of the findings.
const (
	notReadID   = "switches-not-read"
	inexactID   = "topology-inexact"
	differsID   = "topology-differs"
	errorsID    = "link-errors"
	elsewhereID = "cable-outside-scan"
)

// Learn asks InfiniBand's tools where it can, and finds the ports in their answers and in the files, which
// may be nil. It fails only if the files are those of other hosts, which is the user's mistake.
func Learn(ctx context.Context, c *cluster.Cluster, files *cabling.Files) (*Site, error) {
	files = cmp.Or(files, &cabling.Files{})
	s := &Site{ports: describePorts(c)}
	// Files that are wrong are refused before the switches are troubled.
	layout, err := files.Lay(s.ports)
	if err != nil {
		return nil, &spec.Error{Reason: err.Error()}
	}
	s.Layout = layout
	s.discover(ctx, c.Ranks)
	var live []*cabling.Fabric
	for _, one := range s.subnets {
		live = append(live, one.fabric)
		if absent := files.Absent(one.fabric); absent != nil {
			s.note(differsID, result.Warning, "look for a cable that is down or was moved, or save the file again",
				"cables that the file has and the switches do not show: %d, first %s", len(absent), absent[0])
		}
	}
	if live != nil {
		s.Layout, _ = files.Lay(s.ports, live...) // the files have passed
	}
	s.noteLimits()
	return s, nil
}

func (s *Site) note(id string, severity result.Severity, fix, format string, args ...any) {
	finding := result.Finding{ID: id, Severity: severity, Message: fmt.Sprintf(format, args...), Fix: fix}
	s.findings = append(s.findings, finding)
}

// noteLimits says where the layout knows less than its sources might suggest.
func (s *Site) noteLimits() {
	for _, fabric := range s.Fabrics {
		fix := "give --topology the output of ibnetdiscover and of dump_fts, saved now"
		if fabric.Adapts {
			fix = `if adaptive routing is off, give --topology a file with the line "# adaptive routing: off"`
		}
		if fabric.Inexact != "" {
			s.note(inexactID, result.Info, fix, "the cables that each flow takes are not known from %s: %s",
				fabric.Source, fabric.Inexact)
		}
	}
	if i := slices.Index(s.Ports, topology.NoNode); i >= 0 && len(s.Sources) > 0 {
		s.note(inexactID, result.Info, "add a --topology for that fabric",
			"%s lacks rail %d (that of %s)", strings.Join(s.Sources, ", "), s.ports[i].Rail, &s.ports[i])
	}
}

func describePorts(c *cluster.Cluster) []cabling.Port {
	ports := make([]cabling.Port, len(c.Ranks))
	labels := c.Labels()
	for i, r := range c.Ranks {
		ports[i] = cabling.Port{
			Hosts: []string{r.Node.Name, r.Node.Offer.Facts.Name},
			Name:  r.Name().String(), Device: r.Device.Name, Number: r.Port.Number,
			Labels:     labels[r.Node.Name],
			Interfaces: interfacesOf(r), Address: r.Address(),
			InfiniBand: r.Port.Protocol == rdma.InfiniBand,
			Software:   r.Device.Kind != rdma.Hardware,
			Virtual:    r.Device.Function == host.Virtual,
			LID:        r.Port.LID, Lanes: r.Port.Lanes, Speed: r.Port.SpeedName,
		}
		// A device that gives no GUID is matched by name.
		ports[i].NodeGUID, _ = strconv.ParseUint(strings.ReplaceAll(r.Device.GUID, ":", ""), 16, 64)
		if ports[i].InfiniBand && len(r.Port.GIDs) > 0 {
			gid := r.Port.GIDs[0].Addr.As16()
			ports[i].GUID = binary.BigEndian.Uint64(gid[8:])
		}
	}
	for rail, members := range c.Rails() {
		for _, i := range members {
			ports[i].Rail = rail
		}
	}
	return ports
}

// interfacesOf lists a port's network interfaces, and those beneath them.
func interfacesOf(r *cluster.Rank) []string {
	names := slices.Collect(maps.Values(r.Offer.Candidates[0].Netdevs))
	for _, netdev := range r.Port.Netdevs {
		names = append(names, netdev.Name)
		names = append(names, netdev.Lower...)
	}
	for _, member := range r.Port.BondMembers() {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
