package diagnose

import (
	"fmt"
	"slices"

	"stride/internal/result"
)

// The names of the checks that a limit brings with it.
const (
	outageCheck = "outage"
	lossCheck   = "loss"
)

// DeliveryFindings reports a point's outages and lost messages, which a mean hides.
func DeliveryFindings(point *result.Point) []result.Finding {
	var findings []result.Finding
	add := func(id, message, fix string) {
		if message != "" {
			findings = append(findings, result.Finding{
				ID: id, Severity: result.Warning, Test: point.Test, Message: at(point) + ", " + message, Fix: fix,
			})
		}
	}
	add("outage", outageText(point),
		"check the switches' and both hosts' logs at that time for a link flap, pause frames or a route change")
	add("host-paused", pauseText(point), "run again when the hosts are quiet, or pick idle cores with --cpus")
	add("message-loss", lossText(point),
		"UC and UD have no flow control, so pace the sender with --rate; if loss remains, look for drops on the path")
	if point.Load != nil && lostOf(*point.Load) != "" {
		add("load-loss", "the load lost "+lostOf(*point.Load), "pace the load with --rate")
	}
	return findings
}

// DeliveryChecks fails a point for an outage or for loss. It is for tests that have a limit.
func DeliveryChecks(point *result.Point) []result.Check {
	var checks []result.Check
	if outages := outageText(point); outages != "" {
		checks = append(checks, ruling{result.Fail, outages}.check(point, outageCheck))
	} else if pauses := pauseText(point); pauses != "" {
		checks = append(checks, ruling{result.Inconclusive, pauses + "; run again"}.check(point, outageCheck))
	}
	if loss := lossText(point); loss != "" {
		checks = append(checks, ruling{result.Fail, loss}.check(point, lossCheck))
	}
	return checks
}

func outageText(point *result.Point) string {
	return standstillText(longestFirst(point.Outages, false))
}

func pauseText(point *result.Point) string {
	text := standstillText(longestFirst(point.Outages, true))
	if text == "" {
		return ""
	}
	return text + ", while stride itself was stopped or got no CPU, so the path may not be at fault"
}

// standstillText describes each flow's longest standstill.
func standstillText(longestFirst []result.Outage) string {
	var flows, texts []string
	for _, outage := range longestFirst {
		if slices.Contains(flows, outage.Part) {
			continue
		}
		flows = append(flows, outage.Part)
		text := fmt.Sprintf("nothing was delivered for at least %.2f s from %.2f s", outage.Seconds, outage.Start)
		texts = append(texts, ruling{message: text}.about(outage.Part).message)
	}
	if others := len(longestFirst) - len(flows); others > 0 {
		return fmt.Sprintf("%s (and %d more like it)", listed(texts), others)
	}
	return listed(texts)
}

// lossText names the parts that lost messages, or else gives the point's loss.
func lossText(point *result.Point) string {
	var losses []string
	for _, part := range point.Parts {
		if lost := lostOf(part.Traffic); lost != "" {
			losses = append(losses, partName(part)+" lost "+lost)
		}
	}
	if losses == nil && lostOf(point.Traffic) != "" {
		return "the path or the receiver lost " + lostOf(point.Traffic)
	}
	return listed(losses)
}

// lostOf is empty where nothing was lost.
func lostOf(traffic result.Traffic) string {
	if traffic.Lost == nil || *traffic.Lost == 0 {
		return ""
	}
	sent := *traffic.Lost + traffic.Messages
	return fmt.Sprintf("%d of %d messages (%s%%)", *traffic.Lost, sent,
		roundBeside(100*float64(*traffic.Lost)/float64(sent), 100))
}
