package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/agent/protocol"
)

func TestToolsRunOnlyForTheOwnerAndWithinBounds(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	for tool, script := range map[protocol.ToolName]string{
		protocol.Discover:    `echo "$@" >&2; exit 1`,
		protocol.QueryErrors: `echo "$@" >&2; exit 1`,
		protocol.DumpTables:  "exec cat /dev/urandom",
	} {
		if err := os.WriteFile(filepath.Join(dir, string(tool)), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		access  Access
		request protocol.ToolRequest
		want    string
	}{
		{Owner, protocol.ToolRequest{Tool: protocol.QueryErrors, Device: "mlx5_0", Port: 2}, "-C mlx5_0 -P 2 --skip-sl"},
		{Owner, protocol.ToolRequest{Tool: protocol.Discover}, "ibnetdiscover failed (exit status 1)"},
		{Owner, protocol.ToolRequest{Tool: protocol.DumpTables}, "dump_fts was stopped: it printed more"},
		{Owner, protocol.ToolRequest{Tool: "true"}, `"true" on "" is nothing`},
		{Owner, protocol.ToolRequest{Tool: protocol.QueryErrors, Device: "-k"}, `"ibqueryerrors" on "-k" is nothing`},
		{TokenHolder, protocol.ToolRequest{Tool: protocol.QueryErrors}, "stride serve runs no fabric tools"},
	} {
		reply, err := (&agent{Options: Options{Access: c.access}}).runTool(t.Context(), c.request)
		got := reply.Warnings
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
