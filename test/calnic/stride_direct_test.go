//go:build cgo

package calnic_test

import (
	"strings"
	"testing"
)

// calnic poses as a ConnectX, but libmlx5 does not drive it.
func TestConnectXWithoutLibmlx5StaysOnVerbs(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "POSE=connectx7")
	run := h.succeed("write bw -s 8 -n 200")
	var apis []string
	for _, setting := range run.Tests[0].Settings {
		if strings.HasSuffix(setting.Name, "post_api") {
			apis = append(apis, setting.Value)
		}
	}
	if got := strings.Join(apis, " "); got != "ibv_post_send ibv_post_send ibv_post_send" {
		t.Errorf("it posted through %s", got)
	}
	if finding := findingOf(run, "direct-path-off"); finding.ID != "" {
		t.Errorf("it warned: %s", finding.Message)
	}
	h.refuse("write bw --post-api direct", "that libmlx5 drives")
}
