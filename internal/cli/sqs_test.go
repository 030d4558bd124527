package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/internal/sqstest"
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
	small, large := filepath.Join(t.TempDir(), "small"), filepath.Join(t.TempDir(), "large")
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
		{"send " + dead + " lost", 0, "Sent to dead as "},
		{"send ship.fifo --file " + small + " --group-id g --attribute a=b,c=d --number n=1.50 --json", 0, `"group_id": "g"`},
		{"list", 0, "dead standard 1 0 0 none none orders standard 0 0 0 kms to dead after 5 receives ship.fifo fifo 1 0 0"},
		{"list --limit 2", 0, "receives There are more. For the next page add --cursor=orders"},
		{"list --cursor=orders --json", 0, `{ "queues": [ { "name": "ship.fifo"`},
		{"list --prefix none", 0, "No queue was found"},
		{"show orders", 0, "Encryption kms KMS key alias/orders Dead letters to dead after 5 receives Visibility time-out 30s"},
		{"show " + dead, 0, "Dead letters from orders"},
		{"redrive dead --status", 1, "remembers no redrive"},
		{"redrive dead", 1, "failed: 0 of 1 moved (CouldNotDetermineMessageSource); a message has no queue to go back to, so name one with --to"},
		{"redrive dead --to orders --rate 5", 0, "Redrive of dead completed: 1 of 1 moved to orders"},
		{"redrive dead --status --json", 0, `"state": "completed", "moved": 1`},
		{"show orders --json", 0, `"visible": 1`},

		{"redrive dead --status --to orders", 2, "can't be used together"},
		{"show none", 1, "does not exist"},
		{"show arn:aws:sqs:us-east-1:000000000000:dead", 1, "is an ARN"},
		{"list --endpoint localhost", 1, "http or https URL"},
		{"list --limit 0", 1, "above 0"},
		{"send orders", 1, "give either a body"},
		{"send orders a\xff", 1, "not valid UTF-8"},
		{"send orders --file " + large, 1, "over the 1048576 bytes"},
		{"send orders x --attribute a=1 --number a=1", 1, "once, as NAME=VALUE"},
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
