package pair

import (
	"context"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/route"
)

// railSearch finds out which of two hosts' fabric ports carry messages, and with which partner.
type railSearch struct {
	*session
	live, dead []route.Rail
	// unmatched holds each end's ports that are in no rail.
	unmatched [2][]route.End
}

// takeEveryRail gives the test every rail that carries a message, and notes the others as gaps. If
// none does, the first choice stands, and the test says what is wrong with it.
func (s *session) takeEveryRail(ctx context.Context) error {
	matching, err := route.Match(s.test.Spec, &s.offers[client], &s.offers[server])
	if err != nil {
		return err
	}
	search := railSearch{session: s, unmatched: matching.Unmatched}
	hasChoice := len(s.choice.Pairs) > 1
	for _, rail := range matching.Rails {
		if !hasChoice || s.probe(ctx, rail) == "" {
			search.live = append(search.live, rail)
		} else {
			search.dead = append(search.dead, rail)
		}
	}
	search.rematch(ctx)
	search.noteGaps(ctx)
	if len(search.live) > 0 {
		s.choice = route.Choice{Rails: search.live}
	}
	return nil
}

// rematch looks for other partners where the order of ports was only a guess, and proved wrong.
func (r *railSearch) rematch(ctx context.Context) {
	var guessed, certain []route.Rail
	loose := [2][]route.End{}
	for _, rail := range r.dead {
		if rail.Why.Ports == route.OwnSubnet || r.loopback {
			certain = append(certain, rail)
			continue
		}
		guessed = append(guessed, rail)
		loose[client] = append(loose[client], rail.Client)
		loose[server] = append(loose[server], rail.Server)
	}
	if guessed == nil {
		return
	}
	r.dead = certain
	for at := range loose {
		r.unmatched[at] = append(loose[at], r.unmatched[at]...)
	}

	// Ports that are all dead would otherwise cost a wait for each pair of them.
	const mostProbes = 32
	probes := 0
	found := r.pairUp(func(rail route.Rail) bool {
		probes++
		return probes <= mostProbes && r.probe(ctx, rail) == ""
	})
	for _, rail := range found {
		rail.Why.Ports = "the port that a message reached"
		r.live = append(r.live, rail)
		crossed := diagnose.CrossedRail(r.hostPort(client, rail.Client), r.hostPort(server, rail.Server))
		r.warnings = append(r.warnings, crossed)
	}
	wasGuessed := func(rail route.Rail) bool {
		return slices.ContainsFunc(guessed, func(guess route.Rail) bool {
			return guess.Client.SamePort(rail.Client) && guess.Server.SamePort(rail.Server)
		})
	}
	r.dead = append(r.dead, r.pairUp(wasGuessed)...)
	r.dead = append(r.dead, r.pairUp(func(rail route.Rail) bool { return r.probe(ctx, rail) != "" })...)
}

// pairUp makes rails of the unmatched ports that belong together.
func (r *railSearch) pairUp(belong func(route.Rail) bool) []route.Rail {
	var rails []route.Rail
	for _, ours := range slices.Clone(r.unmatched[client]) {
		for _, theirs := range r.unmatched[server] {
			rail, possible := r.choice.Between(ours, theirs)
			if possible && belong(rail) {
				rails = append(rails, rail)
				r.unmatched[client] = slices.DeleteFunc(r.unmatched[client], ours.SamePort)
				r.unmatched[server] = slices.DeleteFunc(r.unmatched[server], theirs.SamePort)
				break
			}
		}
	}
	return rails
}

func (r *railSearch) noteGaps(ctx context.Context) {
	if len(r.live) == 0 && len(r.dead) > 1 {
		r.gaps = append(r.gaps, diagnose.NothingPasses(len(r.dead)))
	} else {
		for _, rail := range r.dead {
			r.gaps = append(r.gaps, r.locateFault(ctx, rail, r.live))
		}
	}
	matched := len(r.live) + len(r.dead)
	for _, at := range r.hosts() {
		other := r.ends[at.Other()].String()
		for _, end := range r.unmatched[at] {
			r.gaps = append(r.gaps, diagnose.NoCounterpart(r.hostPort(at, end), other, matched, len(r.unmatched[at])))
		}
	}
}
