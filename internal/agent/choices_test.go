package agent

import (
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAClientMayNarrowAServersDevicesAndNeverGetsOthers(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ own, asked, want string }{
		{"device=a", "device=a:1", "a:1"},
		{"device=a,b", "device=b:2", "b:2"},
		{"device=all", "device=b", "b"},
		{"device=a,b", "device=c", refused},
		{"device=a,b", "device=all", refused},
		{"device=a:1", "device=a:2", refused},
		{"device=a ib-port=1", "device=a:2", refused},
		{"device=a ib-port=1", "device=a:1", "a:1"},
		{"device=a", "remote-device=a:2", "a:2"},
		{"device=a,b", "device=x remote-device=b", "b"},
		{"device=a:2", "remote-device=a", "a:2"},
		{"device=a:1", "remote-device=a:2", refused},
		{"device=a,b", "remote-device=a,c", refused},
	} {
		a := &agent{Options: Options{Access: TokenHolder, Choices: spectest.Of(t, c.own)}}
		choices, err := a.endChoices(protocol.BeginRequest{Side: protocol.Server, Spec: spectest.Of(t, c.asked)})
		got := spec.Device.Text(choices)
		if err != nil {
			got = refused
		}
		if got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
