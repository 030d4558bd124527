package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestSQSCommands(t *testing.T) {
	sqstest.Setenv(t)
	s := sqstest.StartLocal(t)
	t.Setenv("AWS_ENDPOINT_URL", s.URL)
	dead := s.NamedQueue(t, "dead", nil)
	s.NamedQueue(t, "orders", map[string]string{
		"KmsMasterKeyId": "alias/orders",
		"RedrivePolicy":  `{"deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:dead", "maxReceiveCount": 5}`,
	})
	fifo := s.NamedQueue(t, "ship.fifo", nil)
	const saved = "\ufeffZoë\r\n"
	small := filepath.Join(t.TempDir(), "small")
	large := filepath.Join(t.TempDir(), "large")
	for path, content := range map[string]string{small: saved, large: strings.Repeat("x", maxSQSBody+1)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	for _, c := range []struct {
		line string
		code int
		// want is in what it writes, with each run of spaces as one.
		want string
	}{
		{line: "send " + dead + " lost", code: 0, want: "Sent to dead as "},
		{line: "send ship.fifo --file " + small + " --group-id g --attribute a=b,c=d --number n=1.50 --json", code: 0, want: `"group_id": "g"`},
		{line: "list", code: 0, want: "dead standard 1 0 0 none none orders standard 0 0 0 kms to dead after 5 receives ship.fifo fifo 1 0 0"},
		{line: "list --limit 2", code: 0, want: "receives There are more. For the next page add --cursor=orders"},
		{line: "list --cursor=orders --json", code: 0, want: `{ "queues": [ { "name": "ship.fifo"`},
		{line: "list --prefix none", code: 0, want: "No queue was found"},
		{line: "show orders", code: 0, want: "Encryption kms KMS key alias/orders Dead letters to dead after 5 receives Visibility time-out 30s"},
		{line: "show " + dead, code: 0, want: "Dead letters from orders"},
		{line: "redrive dead --status", code: 1, want: "no record of a redrive"},
		{line: "redrive dead", code: 1,
			want: "failed: 0 of 1 moved (CouldNotDetermineMessageSource); a message has no queue to go back to, so name one with --to"},
		{line: "redrive dead --to orders --rate 5", code: 0, want: "Redrive of dead completed: 1 of 1 moved to orders"},
		{line: "redrive dead --status --json", code: 0, want: `"state": "completed", "moved": 1`},
		{line: "show orders --json", code: 0, want: `"visible": 1`},

		{line: "redrive dead --status --to orders", code: 2, want: "can't be used together"},
		{line: "show none", code: 1, want: "does not exist"},
		{line: "show arn:aws:sqs:us-east-1:000000000000:dead", code: 1, want: "is an ARN"},
		{line: "list --endpoint localhost", code: 1, want: "http or https URL"},
		{line: "list --limit 0", code: 1, want: "above 0"},
		{line: "send orders", code: 1, want: "give either a body"},
		{line: "send orders a\xff", code: 1, want: "not valid UTF-8"},
		{line: "send orders --file " + large, code: 1, want: "over the 1048576 bytes"},
		{line: "send orders x --attribute a=1 --number a=1", code: 1, want: "once, as NAME=VALUE"},
	} {
		var stdout, stderr strings.Builder
		code := Run(strings.Split("sqs "+c.line, " "), nil, &stdout, &stderr)
		if got := strings.Join(strings.Fields(stdout.String()+stderr.String()), " "); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s: exit %d with\n%s%s\nwant exit %d with %q", c.line, code, &stdout, &stderr, c.code, c.want)
		}
		if strings.HasSuffix(c.line, "--json") && !json.Valid([]byte(stdout.String())) {
			t.Errorf("%s: the output is not JSON alone:\n%s", c.line, &stdout)
		}
	}

	out, err := s.Client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &fifo, MessageAttributeNames: []string{"All"}})
	if err != nil {
		t.Fatal(err)
	}
	m := out.Messages[0]
	if a, n := m.MessageAttributes["a"], m.MessageAttributes["n"]; *m.Body != saved || *a.StringValue != "b,c=d" || *n.DataType != "Number" {
		t.Errorf("sent %q with %q and a %s", *m.Body, *a.StringValue, *n.DataType)
	}
}
