package tuning

import (
	"testing"

	"stride/internal/host"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func connectXWithRings() End {
	end := between(host.MLX5, 100).Ends[0]
	end.Device.DirectPath = true
	end.Device.Limits.SRQDepth = 1024
	return end
}

func TestDirectPathIsChosenWhereItApplies(t *testing.T) {
	both := Request{Ends: []End{connectXWithRings(), connectXWithRings()}}
	for options, want := range map[string]string{
		"":                           "post-api=direct lock-free=on",
		"verify=on":                  "post-api=direct",
		"no-tune=on":                 "post-api=ibv_post_send lock-free=off",
		"no-tune=on post-api=direct": "post-api=direct lock-free=on",
		"post-api=ibv_post_send":     "post-api=ibv_post_send",
	} {
		wantValues(t, both, options, want)
	}
	for _, obstacle := range []string{"verb=send connection=UD", "verb=send srq=on", "events=on", "lock-free=off"} {
		wantValues(t, both, obstacle, "post-api=ibv_wr")
		wantValues(t, both, obstacle+" post-api=direct", "refused")
	}
}

func TestDirectPathNeedsEveryEndThatPosts(t *testing.T) {
	other := endOf(host.Broadcom, 100)
	mixed := Request{Ends: []End{connectXWithRings(), other}}
	wantValues(t, mixed, "", "post-api=direct")
	wantValues(t, mixed, "verb=read measure=lat", "post-api=direct")
	wantValues(t, mixed, "measure=lat", "post-api=ibv_post_send")
	wantValues(t, mixed, "bidirectional=on post-api=direct", "refused")
	wantValues(t, Request{Ends: []End{other, connectXWithRings()}}, "", "post-api=ibv_post_send")
	mixed.Mutual = true
	wantValues(t, mixed, "", "post-api=ibv_post_send")
}

func TestSavedTuningYieldsToAnObstacle(t *testing.T) {
	for options, want := range map[string]string{"": spec.PostDirect, "events=on": spec.PostExtended} {
		asked := spectest.Of(t, "verb=write measure=bw size=8 "+options)
		r := &resolver{
			Request: Request{Asked: asked, Ends: []End{connectXWithRings()}},
			spec:    asked,
			profile: profileOf(host.MLX5),
			tuned:   &Saved{Settings: spectest.Of(t, "post-api=direct")},
		}
		r.resolvePosting()
		if got := spec.PostAPI.Of(r.spec); got != want || r.err != nil {
			t.Errorf("with %q it posts through %s (%v), want %s", options, got, r.err, want)
		}
	}
}
