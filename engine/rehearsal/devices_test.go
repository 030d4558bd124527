package rehearsal_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

const (
	queueFirst = "name: c\ndevices:\n  - {name: q, type: queue}\n"
	order      = `{"id":7}`
)

func TestEachDeviceHandlesItsSimulatedReply(t *testing.T) {
	sqstest.Setenv(t)
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a rehearsal called %s", r.URL) }))
	defer partner.Close()
	folder := t.TempDir()
	env := map[string]string{"URL": partner.URL, "HOST": partner.Listener.Addr().String(), "DIR": folder, "KEY": "open-sesame"}
	const (
		post    = `type: http-send, url: "${URL}/{{ .id }}", retry: {attempts: 2, initial: 1h, max: 1h}`
		send    = `type: sqs-send, endpoint: "${URL}", queue: out.fifo, attributes: {id: .id}`
		remove  = `type: sqs-delete, endpoint: "${URL}", queue: `
		receive = `type: sqs-receive, endpoint: "${URL}", queue: in, limit: 2`
		sql     = `type: postgres, url: "postgres://u@${HOST}/d", params: [.id, .none], statement: "INSERT INTO t VALUES ($1, $2) RETURNING *"`
		write   = `type: file-write, path: "${DIR}/{{ .id }}.json", append: true`
		remote  = `type: remote-send, url: "${URL}", to: hub/in, token: "${secret:KEY}-0123456789abcdef"`
	)
	type answer = devices.StandIn
	rows := func(text string) answer { return answer{Body: []byte(text)} }
	for _, c := range []struct {
		device string
		reply  answer
		state  record.State
		sends  int
		// shows are parts of the reason, the requests, the steps, the message or its successors.
		shows []string
	}{
		{post, answer{}, "processed", 1, []string{"POST " + partner.URL + "/7", "200 OK", "Content-Type:application/json"}},
		{post, answer{Status: 503}, "queued", 1, []string{"answered 503"}},
		{post, answer{Status: 500}, "errored", 2, []string{"answered 500"}},
		{post, answer{Refusal: "no such order"}, "errored", 1, []string{"400 Bad Request: no such order"}},
		{post, answer{Outage: "down"}, "queued", 1, []string{"no connection to", "down"}},
		{
			post + `, auth: {basic: {user: u, password: p4ss}}, headers: {X-Key: "${secret:KEY}"}`, answer{}, "processed",
			1, []string{"Authorization:Basic [redacted]", "X-Key:[redacted]"},
		},
		{
			post + `, auth: {oauth2: {token_url: "${URL}", client_id: a, client_secret: s3cret}}`, answer{}, "processed",
			1, []string{"Authorization:Bearer [redacted]"},
		},
		{send, rows(`{"MessageId":"m-9"}`), "processed", 1, []string{"to out.fifo", "MessageGroupId:k", "id:7", "sqs_send_message_id:{text  m-9}"}},
		{send + ", s3_bucket: big, s3_threshold: 1B", answer{}, "processed", 1, []string{`"s3BucketName":"big"`}},
		{send, answer{Refusal: "too odd"}, "errored", 1, []string{"too odd"}},
		{send, answer{Refusal: "QueueDoesNotExist"}, "queued", 1, []string{"it does not exist"}},
		{send + ", pass_errors: true", answer{Refusal: "AccessDenied"}, "processed", 1, []string{`"code":"AccessDenied"`}},
		{send, answer{Status: 500}, "queued", 1, []string{"answered 500"}},
		{remove + "in", answer{}, "processed", 1, []string{"MessageId:m-1", "DeleteMessage in"}},
		{remove + "in", answer{Outage: "down"}, "queued", 1, []string{"down"}},
		{remove + "other", answer{}, "errored", 0, []string{"was not left in the SQS queue other"}},
		{receive, rows(`["text", {"a":1}, 3]`), "processed", 1, []string{"brought into c/next: 2", `next: text next: {"a":1}`}},
		{receive, rows(`{}`), "errored", 1, []string{"must be a JSON array"}},
		{receive, answer{Refusal: "not yours"}, "queued", 1, []string{"not yours"}},
		{sql, answer{}, "processed", 1, []string{"map[$1:7]", "INSERT 0 1"}},
		{sql + ", into: body, rows: all", rows(`[{"b": 1, "a": 2}, {}]`), "processed", 1, []string{`left [{"b":1,"a":2},{}]`}},
		{sql + ", into: meta.row", answer{}, "processed", 1, []string{"no stand-in gave the rows", "row:{json  {}}"}},
		{sql + ", into: body", rows(`[{}, {}]`), "errored", 1, []string{"more than one row"}},
		{sql + ", no_row: filter", rows(`[]`), "filtered", 1, []string{"no row"}},
		{sql, rows(`[1]`), "errored", 1, []string{"must be a row"}},
		{sql, answer{Refusal: "duplicate key"}, "errored", 1, []string{"duplicate key"}},
		{sql, answer{Outage: "down"}, "queued", 1, []string{"down"}},
		{write, answer{}, "processed", 1, []string{"to " + folder + "/7.json", order + "\n"}},
		{write, answer{Refusal: "no"}, "errored", 1, nil},
		{write, answer{Outage: "disk full"}, "queued", 1, []string{"disk full"}},
		{remote, answer{}, "processed", 1, []string{"/hub/queues/in/remote", "$key:k", "] " + order, "stored as message"}},
		{remote, answer{Refusal: "too odd"}, "errored", 1, []string{"refused the message: too odd"}},
		{remote, answer{Status: 401}, "queued", 1, []string{"answered 401"}},
	} {
		m := enginetest.Message("", "k", order)
		m.Meta = devices.Metadata{"sqs_message_id": devices.Text("m-1"), "sqs_queue": devices.Text("in")}
		r := open(t, queueFirst+"  - {name: d, "+c.device+"}\n  - {name: next, type: queue}", env).Run(t.Context(), rehearsal.Input{
			Message: m, Reply: func(string, int, devices.Sending) answer { return c.reply },
		})
		shown := fmt.Sprintf("%s; left %s %v;", r.Reason, r.Message.Body(), r.Message.Meta)
		for _, s := range r.Sent {
			shown += fmt.Sprintf(" to %s %v %s", s.Target, s.Headers, s.Body)
		}
		for _, s := range r.Steps {
			shown += fmt.Sprint(" ", s.Reason, s.Log, s.Exchange)
		}
		for _, s := range r.Successors {
			shown += fmt.Sprintf(" next: %s", s.Message.Body())
		}
		missing := slices.ContainsFunc(c.shows, func(part string) bool { return !strings.Contains(shown, part) })
		if r.State != c.state || len(r.Sent) != c.sends || missing || r.Opaque != nil || strings.Contains(shown, env["KEY"]) {
			t.Errorf("%s with %+v: %s after %d requests, and %s\nwant %s after %d, and %q",
				c.device, c.reply, r.State, len(r.Sent), shown, c.state, c.sends, c.shows)
		}
	}
	if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
		t.Errorf("a rehearsal wrote %v (%v)", files, err)
	}
}

func TestEveryBuiltInKindCanBeRehearsed(t *testing.T) {
	t.Parallel()
	for _, kind := range builtin.Kinds() {
		if _, can := kind.NewConfig().(devices.Rehearser); !can && (kind.Role == devices.RoleDestination || kind.Role == devices.RoleExpander) {
			t.Errorf("%s cannot be rehearsed", kind.Type)
		}
	}
}

func neverOpened[D any](t *testing.T) func(struct{}, devices.Env) (D, error) {
	return func(_ struct{}, env devices.Env) (none D, _ error) {
		t.Errorf("the device %s was opened", env.Device)
		return none, nil
	}
}

func TestWhatCannotBeRehearsedIsNeverOpened(t *testing.T) {
	t.Parallel()
	c := open(t, "name: c\ndevices: [{name: in, type: from}, {name: q, type: queue}, {name: out, type: to}, {name: more, type: fetch}, {name: next, type: queue}]", nil,
		devices.SourceKind("from", "", struct{}{}, neverOpened[devices.Source](t)),
		devices.DestinationKind("to", "", struct{}{}, neverOpened[devices.Processor](t)),
		devices.ExpanderKind("fetch", "", struct{}{}, neverOpened[devices.Expander](t)))
	r := c.Run(t.Context(), rehearsal.Input{Message: devices.NewMessage(nil)})
	if r.State != record.Processed || !slices.Equal(r.Opaque, []string{"out", "more"}) || len(r.Successors) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestARehearsalAlwaysEnds(t *testing.T) {
	t.Parallel()
	stall := enginetest.Script(func(context.Context, *devices.Message) devices.Result {
		return devices.Delay(time.Now().Add(time.Hour))
	})
	c := open(t, queueFirst+"  - {name: d, type: stall}", nil, stall.Kind("stall"))
	for want, in := range map[string]rehearsal.Input{
		"delayed ": {},
		`errored the channel c has no queue "gone"`: {Queue: "gone"},
		"errored the body is too large":             {Message: devices.NewMessage(make([]byte, devices.MB+1))},
	} {
		in.Message = cmp.Or(in.Message, devices.NewMessage(nil))
		if r := c.Run(t.Context(), in); !strings.HasPrefix(string(r.State)+" "+r.Reason, want) {
			t.Errorf("got %s %q, want %s", r.State, r.Reason, want)
		}
	}
}
