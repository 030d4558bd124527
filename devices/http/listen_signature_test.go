package http_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/devices/transform"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func hmacOf(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// signedAs returns the headers that a sender of the scheme would send.
func signedAs(scheme, key, id, body string, age time.Duration) []string {
	at := fmt.Sprint(time.Now().Add(-age).Unix())
	switch scheme {
	case "stripe":
		return []string{fmt.Sprintf("Stripe-Signature: t=%s,v1=%x", at, hmacOf(key, at+"."+body))}
	case "slack":
		return []string{fmt.Sprintf("X-Slack-Signature: v0=%x", hmacOf(key, "v0:"+at+":"+body)), "X-Slack-Request-Timestamp: " + at}
	case "github":
		return []string{fmt.Sprintf("X-Hub-Signature-256: sha256=%x", hmacOf(key, body)), "X-GitHub-Delivery: " + id}
	}
	signature := base64.StdEncoding.EncodeToString(hmacOf(key, id+"."+at+"."+body))
	return []string{"webhook-signature: v1," + signature, "webhook-timestamp: " + at, "webhook-id: " + id}
}

func TestEachSchemeStoresADeliveryOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	t.Parallel()
	address := freeAddress(t)
	secrets := map[string]string{"stripe": "xyzzy", "slack": "xyzzy", "github": "xyzzy", "standard-webhooks": "whsec_eHl6enk="}
	channel := func(name, scheme, queue string) string {
		return fmt.Sprintf(`{name: %s, devices: [{name: in, type: http-listen, listen: "%s", path: /%[1]s, signature: {scheme: %[3]s, secret: %s}},
  {name: store, type: queue, %s}]}`, name, address, scheme, secrets[scheme], queue)
	}
	channels := []string{channel("once", "github", "dedup: {key: $body}")}
	for scheme := range secrets {
		channels = append(channels, channel(scheme, scheme, ""))
	}
	node := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{httpdevice.ListenKind()}, Channels: channels})
	awaitPort(t, address)
	send := func(path, scheme, id, body string, age time.Duration) (r reply) {
		enginetest.Eventually(t, func() error {
			r = post(address+"/"+path, body, signedAs(scheme, "xyzzy", id, body, age)...)
			if r.status == 503 {
				return fmt.Errorf("%s has not started: %s", path, r.body)
			}
			return nil
		})
		return r
	}

	for scheme := range secrets {
		deliver := func(id string, age time.Duration) string {
			r := send(scheme, scheme, id, fmt.Sprintf(`{"id":%q,"event_id":%[1]q}`, id), age)
			if scheme != "slack" {
				r.want(t, 202, `"id"`)
			} else if r.status != 200 || r.body != "" {
				t.Errorf("Slack got %+v", r)
			}
			return r.header.Get("Sluice-Message-Id")
		}
		first, again, second := deliver("a", time.Minute), deliver("a", 0), deliver("b", 0)
		if first == "" || again != first || second == first {
			t.Errorf("%s: the messages are %q, %q and %q", scheme, first, again, second)
		}
		if scheme != "github" {
			send(scheme, scheme, "c", "{}", 6*time.Minute).want(t, 401, "old")
		}
		enginetest.AwaitCounts(t, node.MustQueue(t, scheme, "store"), record.Counts{Processed: 2})
	}

	// GitHub does not sign the id, so a replay can have a new one. The manual
	// recommends dedup for that.
	long := strings.Repeat("x", 5000)
	send("once", "github", "a", long+"1", 0).want(t, 202, "")
	send("once", "github", "b", long+"1", 0).want(t, 202, "")
	send("once", "github", "c", long+"2", 0).want(t, 202, "")
	enginetest.AwaitCounts(t, node.MustQueue(t, "once", "store"), record.Counts{Processed: 2, Filtered: 1})
}

func TestSlacksURLCheckIsAnsweredOnlyIfSigned(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "signature: {scheme: slack, secret: xyzzy}", emit)
	const body = `{"type":"url_verification","challenge":"<b>c-1"}`
	r := post(address, body, signedAs("slack", "xyzzy", "", body, 0)...)
	if r.status != 200 || r.body != "<b>c-1" || !strings.HasPrefix(r.header.Get("Content-Type"), "text/plain") {
		t.Errorf("got %+v", r)
	}
	post(address, body).want(t, 401, "X-Slack-Signature")
	post(address, body, signedAs("slack", "wrong", "", body, 0)...).want(t, 401, "does not match")
	post(address, body, signedAs("slack", "xyzzy", "", body, time.Hour)...).want(t, 401, "old")
	if len(kept) != 0 {
		t.Errorf("%d messages were emitted", len(kept))
	}
}

func TestASynchronousReplyGoesToSlack(t *testing.T) {
	const body, text = "command=%2Fgo", `{"text":"done"}`
	address, _ := listen(t, "signature: {scheme: slack, secret: xyzzy}", func(context.Context, ...*devices.Message) []devices.Verdict {
		return []devices.Verdict{{ID: "7", Reply: &devices.Reply{Body: []byte(text)}}}
	})
	post(address, body, signedAs("slack", "xyzzy", "", body, 0)...).want(t, 200, text)
}

func TestRotationToleranceAndOwnID(t *testing.T) {
	const body = `{"id":"evt_1"}`
	for _, secrets := range []string{"secret: [new, old]", "secret: new, old_secrets: [older, old]", "secret: new, old_secrets: old"} {
		emit, kept := recorder()
		address, _ := listen(t, "id_header: X-Id\nsignature: {scheme: stripe, tolerance: 1h, "+secrets+"}", emit)
		post(address, body, signedAs("stripe", "other", "", body, 0)...).want(t, 401, "does not match")
		post(address, body, signedAs("stripe", "new", "", body, -2*time.Hour)...).want(t, 401, "in the future, and the tolerance is 1h")
		post(address, body, signedAs("stripe", "new", "", body, 50*time.Minute)...).want(t, 202, "")
		post(address, body, append(signedAs("stripe", "old", "", body, 0), "X-Id: own")...).want(t, 202, "")
		if len(kept) != 2 {
			t.Fatalf("%s: %d messages were emitted", secrets, len(kept))
		}
		if first, second := <-kept, <-kept; first.SourceID != "evt_1" || second.SourceID != "own" || first.Origin == second.Origin {
			t.Errorf("got %+v and %+v", first, second)
		}
	}
}

func TestGitHubsSchemeKeepsTheIDsOfItsLongForm(t *testing.T) {
	emit, kept := recorder()
	for _, settings := range []string{
		"signature: {secret: xyzzy, header: X-Hub-Signature-256, prefix: sha256=}\nid_header: X-GitHub-Delivery",
		"signature: {secret: xyzzy, scheme: github}",
	} {
		address, _ := listen(t, settings, emit)
		post(address, "payload=%7B%7D", signedAs("github", "xyzzy", "d-1", "payload=%7B%7D", 0)...).want(t, 202, "")
	}
	if len(kept) != 2 {
		t.Fatalf("%d messages were emitted", len(kept))
	}
	if long, short := <-kept, <-kept; long.SourceID != short.SourceID || long.Origin != short.Origin || string(short.Body()) != "payload=%7B%7D" {
		t.Errorf("got %+v and %+v", long, short)
	}
}

func TestTheManualsFormRecipes(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/http.md")
	if err != nil {
		t.Fatal(err)
	}
	recipes := regexp.MustCompile(`(?m)^  (jq: .*@urid.*)$`).FindAllStringSubmatch(string(page), -1)
	if len(recipes) != 2 {
		t.Fatalf("found the recipes %q", recipes)
	}
	const want = `{"empty":"","text":"a+b = é 100%"}`
	for i, form := range []url.Values{{"payload": {want}}, {"empty": {""}, "text": {"a+b = é 100%"}}} {
		m := devices.NewMessage([]byte(form.Encode()))
		result := devicetest.Open(t, transform.Kind(), recipes[i][1]).Process(t.Context(), m)
		if string(m.Body()) != want {
			t.Errorf("%s: got %s, %+v", recipes[i][1], m.Body(), result)
		}
	}
}

func TestRefusedSignatures(t *testing.T) {
	for settings, want := range map[string]string{
		"{secret: xyzzy}":                                                 "set scheme to",
		"{scheme: strpie, secret: xyzzy}":                                 "stripe",
		"{scheme: stripe}":                                                `"secret" is required`,
		"{scheme: stripe, secret: ''}":                                    "blank",
		"{scheme: stripe, secret: []}":                                    "needs a value",
		"{scheme: stripe, secrets: [xyzzy]}":                              `"secret"`,
		"{scheme: stripe, secret: [xyzzy, '']}":                           "blank",
		"{scheme: stripe, secret: xyzzy, old_secrets: ' '}":               "blank",
		"{scheme: stripe, secret: xyzzy, tolerance: 0}":                   "longer than 0",
		"{scheme: stripe, secret: xyzzy, header: X-S}":                    "header: the scheme decides",
		"{scheme: stripe, secret: xyzzy, hash: sha1}":                     "hash: the scheme decides",
		"{scheme: github, secret: xyzzy, tolerance: 5m}":                  "no timestamp",
		"{header: X-S, secret: xyzzy, tolerance: 5m}":                     "no timestamp",
		"{scheme: standard-webhooks, secret: whsec_xyzzy!}":               "base64",
		"{scheme: standard-webhooks, secret: whsec_}":                     "base64",
		"{scheme: standard-webhooks, secret: whpk_xyzzy}":                 "public key",
		"{scheme: github, secret: xyzzy}\nheaders: [x-hub-signature-256]": "never stored",
	} {
		findings := devicetest.Refuse(t, httpdevice.ListenKind(), "listen: 127.0.0.1:8081\nsignature: "+settings, want)
		if strings.Contains(findings, "xyzzy") {
			t.Errorf("the findings show the secret: %s", findings)
		}
	}
}
