package agent

import (
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestOnlyAnAgentsOwnerMayWriteFiles(t *testing.T) {
	// The folder is not there, so an agent that takes the test records its failure.
	request := protocol.StorageRequest{Spec: spec.Dir.Set(spectest.Of(t, "file-size=1M"), t.TempDir()+"/absent")}
	for access, refused := range map[Access]bool{Guest: true, TokenHolder: true, Owner: false} {
		c, _ := serveOverPipe(t, Options{Access: access})
		reply, err := protocol.Storage.Call(t.Context(), c, 0, request)
		if (control.CauseOf(err) == control.Usage) != refused || (len(reply.Run.Tests) == 1) == refused {
			t.Errorf("access %d: got %+v, %v", access, reply.Run.Tests, err)
		}
	}
}
