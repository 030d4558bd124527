package main

import (
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// maskingRelease masked passwords in the keys that it stored.
const maskingRelease = releasesDir + "/a68aa5b"

func TestUpgradeKeepsTheOrderOfKeysThatWereStoredMasked(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queue = "accounts/store"
	record := loadRelease(t, maskingRelease)
	n := serveUpgraded(t, record)

	// expected has what each customer's messages are to be sent as: those of the dump, and then the new ones.
	expected := map[string][]partnerRequest{}
	for _, request := range record.Accounts {
		request.Key = path.Base(path.Dir(request.Path))
		expected[request.Key] = append(expected[request.Key], request)
	}
	add := func(customer string) {
		body := fmt.Sprintf(`{"customer": %q, "n": %d}`, customer, len(expected[customer])+1)
		n.must("POST "+queueRoute(queue)+"/messages", body)
		expected[customer] = append(expected[customer], partnerRequest{Path: "/accounts/" + customer + "/erp", Key: customer, Meta: "{}", Body: body})
	}

	// The partner is slow to answer the oldest message of C-81234, so a later one would have time to pass it.
	oldest := expected["C-81234"][0]
	var arrived atomic.Bool
	answered := make(chan struct{})
	n.partner.answerWith(func(request partnerRequest) int {
		if request.ID == oldest.ID {
			arrived.Store(true)
			select {
			case <-answered:
			case <-t.Context().Done():
			}
		}
		return http.StatusOK
	})
	waiting := []string{"C-61234", "C-71234", "C-81234"}
	for _, customer := range waiting {
		add(customer)
	}
	n.must("POST "+queueRoute(queue)+"/resume", "")
	enginetest.Eventually(t, func() error {
		if !arrived.Load() {
			return fmt.Errorf("message %s has not been sent", oldest.ID)
		}
		return nil
	})
	for _, customer := range waiting {
		add(customer)
	}
	add("C-91234")
	n.awaitCounts("another key passes", map[string]counts{queue: {Queued: 11, Processed: 2, Errored: 1}})
	n.wantSent("another key passes", []partnerRequest{oldest, expected["C-91234"][0]})

	close(answered)
	n.awaitCounts("the queued key drains", map[string]counts{queue: {Queued: 6, Processed: 7, Errored: 1}})
	n.wantSent("the queued key drains", expected["C-81234"][1:])

	n.must("POST "+queueRoute(queue)+"/actions", `{"action": "requeue", "filter": {"state": "errored"}}`)
	n.awaitCounts("the held key drains", map[string]counts{queue: {Queued: 3, Processed: 11}})
	n.wantSent("the held key drains", expected["C-71234"])

	n.resumePausedKeys(queue)
	n.awaitCounts("the paused key drains", map[string]counts{queue: {Processed: 14}})
	n.wantSent("the paused key drains", expected["C-61234"])
}
