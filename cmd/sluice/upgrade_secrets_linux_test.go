package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
)

func TestUpgradeShowsStoredSecretsToAdministratorsOnly(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	n := serveUpgraded(t, loadRelease(t, releasesDir+"/a68aa5b"))
	// An error's resume point has the secret, as have both versions of the five messages in the later queues.
	n.wantSecretsRestricted(11)

	// What is made of these messages after the upgrade is restricted too.
	n.must("POST "+queueRoute("billing/signed")+"/resume", "")
	n.must("POST "+queueRoute("billing/store")+"/actions", `{"action": "requeue", "filter": {"state": "errored"}}`)
	n.awaitCounts("hand the messages on", map[string]counts{"billing/encoded": {Queued: 3, Processed: 1}})
	n.wantSecretsRestricted(16)

	// A message that was handed over without a secret stays readable.
	for _, message := range n.listMessages("parcels/items") {
		status, answer := n.send(releaseCall{Request: "GET /api/v1/messages/" + message.ID + "/body", Token: "operator"})
		if status != http.StatusOK {
			t.Errorf("an operator gets %d for the parcel %s: %s", status, message.ID, answer)
		}
	}
}

// wantSecretsRestricted checks that an administrator finds the secret in at
// least so many bodies of billing, and that an operator finds it by no route.
func (n *releaseNode) wantSecretsRestricted(atLeast int) {
	n.t.Helper()
	wantHidden := func(request, body string) {
		_, answer := n.send(releaseCall{Request: request, Body: body, Token: "operator"})
		if hasBillingKey(answer) {
			n.t.Errorf("%s shows the secret to an operator: %s", request, answer)
		}
	}
	found := 0
	for _, queue := range []string{"billing/store", "billing/signed", "billing/encoded"} {
		wantHidden("GET "+queueRoute(queue)+"/export", "")
		wantHidden("GET "+queueRoute(queue)+"/export?format=csv", "")
		_, hits := n.send(releaseCall{Request: "GET " + queueRoute(queue) + "/messages?q=" + releaseBillingKey[:8], Token: "operator"})
		if bytes.Contains(hits, []byte(`"trace_id"`)) {
			n.t.Errorf("an operator's search of %s finds the start of the secret: %s", queue, hits)
		}

		for _, message := range n.listMessages(queue) {
			route := "/api/v1/messages/" + message.ID
			wantHidden("GET "+route, "")
			wantHidden("GET "+route+"/test.yaml", "")
			wantHidden("GET /api/v1/traces/"+message.TraceID, "")
			for _, version := range []string{"received", "final"} {
				wantHidden("POST "+route+"/jq", fmt.Sprintf(`{"jq": "[$body, $meta] | tojson | @base64", "version": %q}`, version))
				read := "GET " + route + "/body?version=" + version
				_, body := n.send(releaseCall{Request: read, Token: "administrator"})
				if !hasBillingKey(body) {
					continue
				}
				found++
				status, _ := n.send(releaseCall{Request: read, Token: "operator"})
				if status != http.StatusForbidden {
					n.t.Errorf("%s gives an operator %d, want 403", read, status)
				}
			}
		}
	}
	if found < atLeast {
		n.t.Errorf("an administrator finds the secret in %d bodies, want at least %d", found, atLeast)
	}
}

// hasBillingKey reports whether text has the secret, as it is or in base64 at any offset.
func hasBillingKey(text []byte) bool {
	for skip := range 3 {
		part := releaseBillingKey[skip:][:15]
		if bytes.Contains(text, []byte(base64.StdEncoding.EncodeToString([]byte(part)))) {
			return true
		}
	}
	return bytes.Contains(text, []byte(releaseBillingKey))
}

type listedMessage struct {
	ID      string
	TraceID string `json:"trace_id"`
}

func (n *releaseNode) listMessages(queue string) []listedMessage {
	n.t.Helper()
	var list struct{ Messages []listedMessage }
	requireNoError(n.t, json.Unmarshal(n.must("GET "+queueRoute(queue)+"/messages", ""), &list))
	if len(list.Messages) == 0 {
		n.t.Fatalf("%s has no message", queue)
	}
	return list.Messages
}
