package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestADeadLetterWithAKnownIDIsDelivered(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRoute(t)
	var deadName string
	deadName, r.queueURL = r.sqs.Queue(t, false, nil)
	_, liveURL := r.sqs.Queue(t, false, map[string]string{"VisibilityTimeout": "1", "RedrivePolicy": r.sqs.RedrivePolicy(t, r.queueURL, 1)})
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
	t.Cleanup(refusing.Close)
	accepting := httptest.NewServer(r)
	t.Cleanup(accepting.Close)
	database := pgtest.URL(t)
	serveFrom := func(source, url string) *process {
		return serveCapped(t, sqstest.Env(), writeChannel(t, fmt.Sprintf(`
name: orders
devices:
  - {name: inbound, type: sqs-listen, wait: 1s, %s}
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: %q}`, source, url)), database)
	}

	r.sqs.Send(t, liveURL, "", "order")
	p := serveFrom(fmt.Sprintf("queue: %q, commit: process-managed", liveURL), refusing.URL)
	p.await(counts{Errored: 1})
	enginetest.Eventually(t, func() error {
		if depth := r.sqs.Depth(t, r.queueURL); depth != 1 {
			return fmt.Errorf("there are %d dead letters", depth)
		}
		return nil
	})
	var found struct {
		Messages []struct {
			ID, Source string
			SourceID   string `json:"source_id"`
		}
	}
	p.call(http.MethodGet, store+"/messages", "", &found)
	first := found.Messages[0]
	if status := p.call(http.MethodPost, store+"/actions", fmt.Sprintf(`{"action":"purge","ids":[%q]}`, first.ID), nil); status/100 != 2 {
		t.Fatalf("the purge was answered %d", status)
	}
	p.await(counts{})
	p.kill()

	p = serveFrom(fmt.Sprintf("queue: %s, endpoint: %q", deadName, r.sqs.URL), accepting.URL)
	r.awaitEmptySQS()
	p.await(counts{Processed: 1})
	if bodies, _ := r.deliveries(); !slices.Equal(bodies, []string{"order"}) {
		t.Errorf("delivered %q", bodies)
	}
	p.call(http.MethodGet, "/api/v1/search?q="+first.SourceID, "", &found)
	if len(found.Messages) != 1 || found.Messages[0].ID == first.ID || found.Messages[0].Source != "inbound" {
		t.Errorf("a search for the SQS id found %+v", found.Messages)
	}
}
