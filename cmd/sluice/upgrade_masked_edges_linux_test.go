package main

import (
	"slices"
	"testing"
)

func TestUpgradeKeepsThePauseOfAMaskedKeyThatHadNoWaitingMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queue = "accounts/store"
	n := serveUpgraded(t, loadRelease(t, maskingRelease))
	n.must("POST "+queueRoute(queue)+"/messages", `{"customer": "C-51234"}`)
	n.must("POST "+queueRoute(queue)+"/resume", "")
	n.awaitCounts("the new message waits", map[string]counts{queue: {Queued: 3, Processed: 4, Errored: 1}})
	if slices.ContainsFunc(n.partner.take(), func(r partnerRequest) bool { return r.Key == "C-51234" }) {
		t.Fatal("a message of the paused key was sent")
	}
	n.resumePausedKeys(queue)
	n.awaitCounts("the key is resumed", map[string]counts{queue: {Queued: 1, Processed: 6, Errored: 1}})
}

func TestUpgradeRemembersDedupKeysThatWereStoredMasked(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queue = "accounts/store"
	record := loadRelease(t, maskingRelease)
	n := serveUpgraded(t, record)
	n.must("POST "+queueRoute(queue)+"/messages", `{"customer": "C-51234", "transfer": "TX-901234"}`)
	if got := n.queueCounts()[queue]; got.Filtered != 1 {
		t.Fatalf("the queue has %+v, want the repeated transfer filtered", got)
	}
}
