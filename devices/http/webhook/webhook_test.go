package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices/http/webhook"
)

// A sample is a correctly signed request.
type sample struct {
	scheme, secret, body string
	sentAt               int64
	headers              []string
}

// This is the example in GitHub's "Validating webhook deliveries".
var github = sample{"github", "It's a Secret to Everybody", "Hello, World!", 0, []string{
	"X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17", "X-GitHub-Delivery: d-1",
}}

// This is the example in Slack's "Verifying requests from Slack".
var slack = sample{
	"slack", "8f742231b10e8888abcd99yyyzzz85a5",
	"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar" +
		"&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=" +
		"&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN" +
		"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c",
	1531420618,
	[]string{"X-Slack-Signature: v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503", "X-Slack-Request-Timestamp: 1531420618"},
}

// This is the example in Svix's "Verifying Webhooks Manually".
var svix = sample{"standard-webhooks", "whsec_" + "plJ3nmyCDGBKInavdOK15jsl", `{"event_type":"ping","data":{"success":true}}`, 1731705121, []string{
	"svix-signature: v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=", "svix-id: msg_loFOjxBNrRLzqYUf", "svix-timestamp: 1731705121",
}}

var standard = svix.replace("svix-", "webhook-")

// Stripe publishes no example. This signature is from openssl dgst -sha256 -hmac.
var stripe = sample{"stripe", "whsec_c2x1aWNl", `{"data":{"object":{"id":"ch_1"}},"id":"evt_1"}`, 1700000000, []string{
	"Stripe-Signature: t=1700000000,v1=03462a96e6239b7a5b4675a13111ad3467875e9d9b340ba41ba34065c70b95ab",
}}

// replace returns the sample with a change to its headers.
func (s sample) replace(from, to string) sample {
	s.headers = strings.Split(strings.ReplaceAll(strings.Join(s.headers, "\n"), from, to), "\n")
	return s
}

func (s sample) verify(t *testing.T, age time.Duration, secrets ...string) (webhook.Delivery, error) {
	t.Helper()
	scheme, _ := webhook.Named(s.scheme)
	verifier := webhook.Verifier{Scheme: scheme, Tolerance: 5 * time.Minute}
	for _, secret := range secrets {
		key, err := scheme.Key(secret)
		if err != nil {
			t.Fatal(err)
		}
		verifier.Keys = append(verifier.Keys, key)
	}
	header := http.Header{}
	for _, line := range s.headers {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	request, err := verifier.Begin(header, time.Unix(s.sentAt, 0).Add(age))
	if err != nil {
		return webhook.Delivery{}, err
	}
	return request.Verify([]byte(s.body))
}

func wantError(t *testing.T, s sample, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: got %v, want %q", s.headers, err, want)
	}
}

func TestSendersExamples(t *testing.T) {
	const otherSecret = "whsec_b3RoZXI="
	for _, c := range []struct {
		sample
		id string
	}{
		{github, "d-1"}, {stripe, "evt_1"}, {svix, "msg_loFOjxBNrRLzqYUf"}, {standard, "msg_loFOjxBNrRLzqYUf"}, {slack, "1531420618-390eeeff8d0cb7c9f6ecf8a88c3df645"},
	} {
		for _, secrets := range [][]string{{c.secret}, {c.secret + "\r\n"}, {otherSecret, c.secret}, {c.secret, otherSecret}} {
			if delivery, err := c.verify(t, 0, secrets...); err != nil || delivery.ID != c.id || delivery.Handshake {
				t.Errorf("%s with %q: got %+v, %v", c.scheme, secrets, delivery, err)
			}
		}
		_, err := c.verify(t, 0, otherSecret)
		wantError(t, c.sample, err, "does not match")
		c.body += "\n"
		_, err = c.verify(t, 0, c.secret)
		wantError(t, c.sample, err, "does not match")
	}
}

func TestTolerance(t *testing.T) {
	for _, s := range []sample{stripe, slack, standard} {
		for _, age := range []time.Duration{5 * time.Minute, -5 * time.Minute} {
			if _, err := s.verify(t, age, s.secret); err != nil {
				t.Errorf("%s at the age of %v: %v", s.scheme, age, err)
			}
		}
		_, err := s.verify(t, 301*time.Second, s.secret)
		wantError(t, s, err, "5m1s old, and the tolerance is 5m")
		_, err = s.verify(t, -301*time.Second, s.secret)
		wantError(t, s, err, "5m1s in the future")

		sent := fmt.Sprint(s.sentAt)
		for timestamp, want := range map[string]string{
			fmt.Sprint(s.sentAt + 1): "does not match", "0": "old",
			"": "not in seconds", "-" + sent: "not in seconds", sent + "000": "not in seconds", sent + ".0": "not in seconds",
			"9223372036854775807": "not in seconds",
		} {
			changed := s.replace(sent, timestamp)
			_, err := changed.verify(t, 0, s.secret)
			wantError(t, changed, err, want)
		}
	}
}

func TestSeveralSignaturesInAHeader(t *testing.T) {
	for _, s := range []sample{
		stripe.replace("v1=", "v0=00,v1=abcd,v1=zz, v1="),
		stripe.replace(",v1=", "\nStripe-Signature: v1="),
		standard.replace("v1,", "v1a,AAAA v1,AAAA v1,!  v1,"),
		standard.replace("0=", "0= v1,AAAA"),
	} {
		if _, err := s.verify(t, 0, s.secret); err != nil {
			t.Errorf("%q: %v", s.headers, err)
		}
	}
}

func TestMalformedHeaders(t *testing.T) {
	for _, c := range []struct {
		sample
		want string
	}{
		{stripe.replace("v1=", "v0="), "Stripe-Signature must hold the signature as t=SECONDS,v1=HEX"},
		{stripe.replace("t=1700000000,", ""), "timestamp is missing"},
		{stripe.replace(",v1=", ",t=1700000001,v1="), "does not match"},
		{slack.replace("v0=", ""), "X-Slack-Signature must hold"},
		{standard.replace("v1,", "v1a,"), "Webhook-Signature must hold"},
		{standard.replace("webhook-id", "other"), "Webhook-Id is missing"},
		{standard.replace("msg_", "other_"), "does not match"},
		{svix.replace("svix-id", "webhook-id"), "Svix-Id is missing"},
		{github.replace("-256", ""), "X-Hub-Signature-256 must hold"},
		{github.replace("3e17", ""), "does not match"},
	} {
		_, err := c.verify(t, 0, c.secret)
		wantError(t, c.sample, err, c.want)
	}
}

func TestStandardSecretsNeedNoPrefixOrPadding(t *testing.T) {
	scheme, _ := webhook.Named("standard-webhooks")
	for _, secret := range []string{"whsec_b3RoZXI=", "whsec_b3RoZXI", "b3RoZXI=", " whsec_b3RoZXI=\n"} {
		if key, err := scheme.Key(secret); string(key) != "other" {
			t.Errorf("%q: got %q, %v", secret, key, err)
		}
	}
}

func TestWhatASlackBodyMeans(t *testing.T) {
	deliver := func(sentAt int64, body string) webhook.Delivery {
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "v0:%d:%s", sentAt, body)
		headers := []string{"X-Slack-Signature: v0=" + hex.EncodeToString(mac.Sum(nil)), fmt.Sprint("X-Slack-Request-Timestamp: ", sentAt)}
		delivery, err := sample{"slack", "key", body, sentAt, headers}.verify(t, 0, "key")
		if err != nil {
			t.Fatal(err)
		}
		return delivery
	}
	if got := deliver(1, `{"type":"url_verification","challenge":"c-1"}`); !got.Handshake || got.Reply != "c-1" {
		t.Errorf("the URL check gave %+v", got)
	}
	if got := deliver(1, "ssl_check=1&token=t"); !got.Handshake || got.Reply != "" {
		t.Errorf("the certificate check gave %+v", got)
	}
	const event = `{"type":"event_callback","event":{"type":"url_verification","text":"&ssl_check=1&"},"event_id":"Ev1"}`
	if got := deliver(1, event); got.Handshake || got.ID != "Ev1" || got != deliver(2, event) {
		t.Errorf("an event gave %+v", got)
	}
	const command = "command=%2Fgo&text=ssl_check%3D1"
	if got := deliver(1, command); got.Handshake || got != deliver(1, command) || got == deliver(2, command) || got == deliver(1, command+"0") {
		t.Errorf("a command gave %+v", got)
	}
}
