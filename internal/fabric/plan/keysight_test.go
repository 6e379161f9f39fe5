package plan

import (
	"os"
	"testing"

	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// A plan that is accepted asks only for traffic that verbs can send.
func FuzzKeysight(f *testing.F) {
	seed, err := os.ReadFile("testdata/keysight.yml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte("hosts: [{name: a, rocev2: [{remoteEndpoint: b}]}, {name: b}]\n" +
		"test_profiles: [{name: p}]\ntests: [p]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		root, err := tree.Parse("plan.yml", text, textfile.Suite)
		if err != nil {
			return
		}
		plan, err := readKeysight(root, spec.Spec{})
		if err != nil {
			return
		}
		for _, test := range plan.Tests {
			checkProfile(t, test.Jobs[0].profile, len(plan.Keysight.Hosts))
		}
	})
}

func checkProfile(t *testing.T, p *profile, hosts int) {
	t.Helper()
	for _, point := range p.points {
		if point.MessageBytes < 1 || point.MessageBytes > min(point.Shape.Size, spec.MaxFabricMessage) {
			t.Fatalf("%s sends %d bytes in messages of %d", p.name, point.Shape.Size, point.MessageBytes)
		}
	}
	for _, flow := range p.points[0].Shape.Flows {
		if flow.From == flow.To || max(flow.From, flow.To) >= hosts || len(p.qps[flow]) == 0 {
			t.Fatalf("%s has the flow %v among %d hosts, on the QPs %v", p.name, flow, hosts, p.qps[flow])
		}
		for _, qp := range p.qps[flow] {
			hasUsablePort := qp.AskedPort == 0 || qp.UDPPort >= 49152 && qp.UDPPort <= 65535
			if !hasUsablePort || qp.TrafficClass > 255 {
				t.Fatalf("%s has the QP %+v", p.name, qp)
			}
		}
	}
}
