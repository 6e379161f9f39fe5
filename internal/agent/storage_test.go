package agent

import (
	"errors"
	"os"
	"strings"
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAServerLendsOnlyItsScratchFolders(t *testing.T) {
	lent := t.TempDir()
	other := t.TempDir()
	if err := errors.Join(
		os.Symlink(other, lent+"/link"),
		os.WriteFile(lent+"/file", make([]byte, 4096), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		access                Access
		target, options, want string
	}{
		{Owner, other, "", ""},
		{Owner, lent + "/file", "", ""},
		{TokenHolder, lent + "/", "write=true", ""},
		{Guest, lent, "", "without --open"},
		{TokenHolder, other, "", "--scratch"},
		{TokenHolder, lent + "/link", "", "--scratch"},
		{TokenHolder, lent + "/link/..", "", "--scratch"},
		{TokenHolder, lent + "/file", "", "--scratch"},
		{TokenHolder, lent, "existing=true", "no existing files"},
		{TokenHolder, lent, "threads=3", "--max-memory"},
	} {
		client, _ := serveOverPipe(
			t,
			Options{Access: c.access, ScratchFolders: []string{lent}, Caps: Caps{Bytes: 2 << 20}},
		)
		asked := spec.Dir.Set(spectest.Of(t, "size=4K file-size=1M "+c.options), []string{c.target})
		_, err := protocol.StorageOpen.Call(t.Context(), client, 0, protocol.StorageRequest{Spec: asked, Clients: 1})
		if (err == nil) != (c.want == "") ||
			err != nil && (control.CauseOf(err) != control.Usage || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %v", c, err)
		}
		// Refused or not yet filled, it has no files to run on.
		if _, err := protocol.StorageStart.Call(t.Context(), client, 0, protocol.StorageWindow{}); err == nil {
			t.Errorf("%+v: a window started", c)
		}
	}
}
