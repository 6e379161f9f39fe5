//go:build lab

package iwarp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/duet"
	"stride/test/lab"
)

func siw() conformance.Subject {
	return conformance.Subject{
		Provider: verbs.Provider{},
		Name:     lab.IWARP.Device,
		Addr:     netip.MustParseAddr(lab.IWARP.IPv4(0)),
	}
}

// besideSIW is soft0 on siw's address. siw follows its request for a CRC.
func besideSIW(crc bool) conformance.Subject {
	subject := soft0(crc)
	subject.Addr = siw().Addr
	return subject
}

func TestConformanceAgainstSIW(t *testing.T) {
	t.Run("soft0-dials", func(t *testing.T) { rdmatest.RunBetween(t, besideSIW(true), siw()) })
	t.Run("siw-dials", func(t *testing.T) { rdmatest.RunBetween(t, siw(), besideSIW(false)) })
}

func TestMixedTrafficAgainstSIW(t *testing.T) {
	for _, crc := range []bool{false, true} {
		for _, ends := range [][2]conformance.Subject{{besideSIW(crc), siw()}, {siw(), besideSIW(crc)}} {
			t.Run(fmt.Sprintf("%s-dials/crc=%v", ends[0].Name, crc), func(t *testing.T) {
				config := rdma.QueueConfig{SendDepth: 1000, ReceiveDepth: 300}
				p := conformance.Pair{A: conformance.Open(t, ends[0], config), B: conformance.Open(t, ends[1], config)}
				p.Dial(p.B.Listen())
				mixedTraffic(t, p, 1)
			})
		}
	}
}

func TestTerminateFromSIWIsUnderstood(t *testing.T) {
	for op, want := range map[rdma.Op]rdma.CompletionError{
		rdma.Write: {Status: rdma.RemoteAccessError, Detail: "data reaches outside its region"},
		rdma.Read:  {Status: rdma.RemoteAccessError, Detail: "a Read reaches outside its region"},
		rdma.Send:  {Status: rdma.RNRRetryExceeded, Detail: "a Send found no receive posted"},
	} {
		p := conformance.Pair{
			A: conformance.Open(t, soft0(false), rdma.QueueConfig{}),
			B: conformance.Open(t, siw(), rdma.QueueConfig{}),
		}
		p.Dial(p.B.Listen())
		bad := p.A.Request(op, p.B.Buffer, 0, 8)
		bad.RemoteAddr--
		p.A.Post(bad)
		p.Until("the failure", func() bool { return p.A.Err != nil })
		failsWith(t, p.A, want.Status, want.Detail)
	}
}

func TestStrideOnSoft0TalksToStrideOnSIW(t *testing.T) {
	for _, c := range []struct{ verb, client, server string }{
		{"write", iwarp.Name, lab.IWARP.Device}, {"read", lab.IWARP.Device, iwarp.Name},
	} {
		t.Run(c.verb, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), lab.WaitTimeout)
			defer cancel()
			port, err := duet.FreePort()
			check(t, err)
			stride := func(device string, args ...string) *exec.Cmd {
				return exec.CommandContext(
					ctx,
					"stride",
					append([]string{c.verb, "bw", "-d", device, "-p", strconv.Itoa(port)}, args...)...)
			}
			client := stride(c.client, lab.IWARP.IPv4(0), "--verify", "-s", "70000", "-n", "10", "-q", "2", "--no-save",
				"--format", "json")
			outcome := duet.Run(stride(c.server), client, port)
			check(t, outcome.Err())
			var run struct{ Points []struct{ Messages int } }
			check(t, json.Unmarshal([]byte(outcome.Client.Stdout), &run))
			if len(run.Points) != 1 || run.Points[0].Messages != 20 {
				t.Errorf("the points are %+v, want one of 20 messages", run.Points)
			}
		})
	}
}
