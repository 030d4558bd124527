package sqs

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func openSender(t *testing.T, settings string, args ...any) *sender {
	t.Helper()
	return open(t, SendKind(), nil, settings, args...).(*sender)
}

// process checks the message's outcome, and returns the reason. A failure must
// be permanent.
func process(t *testing.T, s *sender, m *devices.Message, want devices.Outcome) string {
	t.Helper()
	result := s.Process(t.Context(), m)
	if result.Outcome != want || result.Permanent != (want == devices.Failed) {
		t.Fatalf("got %+v, want %s", result, want)
	}
	return result.Reason
}

func text(body string) *devices.Message { return devices.NewMessage([]byte(body)) }

func TestSendTypesAttributesAndRecordsTheExchange(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, nil)
	device := openSender(t, `
queue: %s
endpoint: %s
attributes: {who: .who, total: .total, tags: .tags, absent: .nothing}`, url, p.URL)
	if n := len(p.Calls("")); n != 0 {
		t.Errorf("Open made %d calls", n)
	}
	m := text(`{"who": "Zoë", "total": 12345678901234567890123, "tags": ["a"]}`)
	m.Key, m.IdempotencyKey = "unused", "unused"
	arrived := devices.Metadata{"sqs_message_id": devices.Text("inbound"), "sqs_send_group_id": devices.Text("an earlier send's")}
	m.Meta = arrived
	process(t, device, m, devices.Passed)

	got := peek(t, s, url)[0]
	attributes := map[string]string{}
	for name, a := range got.MessageAttributes {
		attributes[name] = *a.DataType + " " + *a.StringValue
	}
	want := map[string]string{"who": "String Zoë", "total": "Number 12345678901234567890123", "tags": `String ["a"]`}
	if *got.Body != string(m.Body()) || !maps.Equal(attributes, want) || groupID(got) != "" {
		t.Errorf("sent %s with %v and %v", *got.Body, attributes, got.Attributes)
	}
	wantMeta := devices.Metadata{
		"sqs_message_id": devices.Text("inbound"), "sqs_send_message_id": devices.Text(*got.MessageId), "sqs_send_queue_url": devices.Text(url),
	}
	if !maps.Equal(m.Meta, wantMeta) || len(arrived) != 2 {
		t.Errorf("metadata is %v, and as it arrived %v", m.Meta, arrived)
	}
	e := m.TakeNotes().Exchange
	wantText(t, e.Request+" "+e.Status+" "+string(e.Reply), name, "200 OK", *got.MessageId)
}

func TestSendToFIFO(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	odd := "Zoë " + strings.Repeat("x", 200)
	for name, c := range map[string]struct{ settings, key, group, dedup string }{
		"key":       {"", "customer-7", "customer-7", "delivery-1"},
		"no key":    {"", "", "sluice", "delivery-1"},
		"odd key":   {"", odd, toID(odd), "delivery-1"},
		"templates": {"group_id: shop-{{ .shop }}\ndedup_id: order-{{ .id }}", "unused", "shop-3", "order-9"},
		"left out":  {"group_id: ''\ndedup_id: ''", "k", "k", "delivery-1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, url := s.Queue(t, true, nil)
			device := openSender(t, "queue: %s\n%s", url, c.settings)
			m := text(`{"shop": 3, "id": 9}`)
			m.Key, m.IdempotencyKey = c.key, "delivery-1"
			for range 2 {
				process(t, device, m, devices.Passed)
			}
			if depth := s.Depth(t, url); depth != 1 {
				t.Errorf("a repeated delivery made %d messages", depth)
			}
			got := peek(t, s, url)[0]
			if groupID(got) != c.group || got.Attributes["MessageDeduplicationId"] != c.dedup {
				t.Errorf("sent with %v", got.Attributes)
			}
			if m.Meta["sqs_send_group_id"].Data != c.group || m.Meta["sqs_send_dedup_id"].Data != c.dedup {
				t.Errorf("metadata is %v", m.Meta)
			}
		})
	}
	if toID(odd) == toID(odd+"x") {
		t.Error("two long keys share a group")
	}
}

func TestSendDelaysAndNamesATenant(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.DropsFairGroups)
	name, url := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, nil)
	process(t, openSender(t, "queue: %s\nendpoint: %s\ndelay: 15m", name, p.URL), text("later"), devices.Passed)
	process(t, openSender(t, "queue: %s\ngroup_id: acme", url), text("now"), devices.Passed)
	if got := peek(t, s, url); len(got) != 1 || aws.ToString(got[0].Body) != "now" || groupID(got[0]) != "acme" {
		t.Errorf("visible: %+v", got)
	}
	if got := p.Calls("SendMessage")[0].Input.DelaySeconds; got != 900 {
		t.Errorf("delayed by %d s", got)
	}
}

func TestBadMessagesFailBeforeSending(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.RefusesEmoji)
	_, url := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, nil)
	for name, c := range map[string]struct{ settings, body, want string }{
		"empty":            {"", "", "the body is empty"},
		"invalid UTF-8":    {"", "ab\xff", "UTF-8 at byte 2, and SQS carries only text; encode it as base64"},
		"surrogate":        {"", "\xed\xa0\x80", "base64"},
		"NUL":              {"", "a\x00", "U+0000 at byte 1, which SQS refuses; encode it as base64"},
		"non-character":    {"", "\uffff", "U+FFFF"},
		"too big":          {"", strings.Repeat("x", maxMessageBytes+1), "1048577 bytes"},
		"too big in all":   {"attributes: {a: '1'}", strings.Repeat("x", maxMessageBytes), "1048584 bytes"},
		"empty attribute":  {"attributes: {a: .a}", `{"a": ""}`, "attribute a is empty"},
		"NUL in attribute": {"attributes: {a: .a}", `{"a": "\u0000"}`, "attribute a has the character U+0000"},
		"long number":      {"attributes: {a: .}", strings.Repeat("7", 39), "38 digits"},
		"jq error":         {"attributes: {a: .a.b}", `{"a": 1}`, "attribute a:"},
		"missing group":    {"group_id: '{{ .g }}'", `{}`, "group_id:"},
		"empty group":      {"group_id: '{{ .g }}'", `{"g": ""}`, "group_id: the template gave an empty text"},
	} {
		t.Run(name, func(t *testing.T) {
			m := text(c.body)
			wantText(t, process(t, openSender(t, "queue: %s\nendpoint: %s\n%s", url, p.URL, c.settings), m, devices.Failed), c.want)
			if len(p.Calls("")) != 0 || m.TakeNotes().Exchange != nil {
				t.Error("a call was made or recorded")
			}
		})
	}
	for _, body := range []string{"🚢 \ufffd\t\r\n", strings.Repeat("x", maxMessageBytes)} {
		process(t, openSender(t, "queue: %s", url), text(body), devices.Passed)
		if *peek(t, s, url)[0].Body != body {
			t.Errorf("the body %.20q changed", body)
		}
	}
}

func TestMessageOverTheQueuesOwnLimitFails(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, map[string]string{"MaximumMessageSize": "1024"})
	m := text(strings.Repeat("x", 1025))
	wantText(t, process(t, openSender(t, "queue: %s", url), m, devices.Failed), name, "1024")
	wantText(t, m.TakeNotes().Exchange.Status, "InvalidParameterValue")
}

func TestProbe(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	denying := sqsproxy.Start(t, s, sqsproxy.Interceptors{"GetQueueUrl": sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")})
	for _, c := range []struct{ queue, endpoint, want string }{
		{name, s.URL, "<nil>"},
		{url, "", "<nil>"},
		{name + "-not", s.URL, "does not exist"},
		{url + "-not", "", "does not exist"},
		{name, denying.URL, "allow sqs:GetQueueUrl"},
	} {
		wantText(t, fmt.Sprint(openSender(t, "queue: %s\nendpoint: %q", c.queue, c.endpoint).Probe(t.Context())), c.want)
	}
	if depth := s.Depth(t, url); depth != 0 {
		t.Errorf("probing sent %d messages", depth)
	}
}

func writeFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCABundleIsTrustedOnceItCanBeRead(t *testing.T) {
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	p := sqsproxy.New(t, s, nil)
	p.StartTLS()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	t.Setenv("AWS_CA_BUNDLE", bundle)
	device := openSender(t, "queue: %s\nendpoint: %s", url, p.URL)
	wantText(t, process(t, device, text("x"), devices.Cancelled), "AWS settings cannot be loaded", bundle)
	writeFile(t, bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw}))
	process(t, device, text("x"), devices.Passed)
}

func TestRefusedCredentialsAreReadAgain(t *testing.T) {
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessage": func(x *sqsproxy.Request) bool {
		return !strings.Contains(x.Header.Get("Authorization"), "renewed-dummy") && sqsproxy.Refusing(http.StatusForbidden, "ExpiredToken")(x)
	}})
	device := openSender(t, "queue: %s\nendpoint: %s", url, p.URL)
	process(t, device, text("x"), devices.Cancelled)
	t.Setenv("AWS_ACCESS_KEY_ID", "renewed-dummy")
	process(t, device, text("x"), devices.Passed)
}

func TestRequestsAreSignedForTheRightRegion(t *testing.T) {
	t.Setenv("AWS_REGION", "")
	s := sqstest.StartLocal(t) // it answers under any host and region
	name, _ := s.Queue(t, false, nil)
	for region, settings := range map[string]string{
		"us-east-1":  "queue: " + name,
		"ap-south-1": "queue: " + name + "\nregion: ap-south-1",
		"eu-north-1": "queue: http://sqs.eu-north-1.localhost/000000000000/" + name,
	} {
		p := sqsproxy.Start(t, s, nil)
		process(t, openSender(t, "endpoint: %s\n%s", p.URL, settings), text("x"), devices.Passed)
		wantText(t, p.Calls("SendMessage")[0].Header.Get("Authorization"), "/"+region+"/sqs/")
	}
}
