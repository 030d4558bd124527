package admin

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestMain(m *testing.M) {
	for _, pair := range sqstest.Env() {
		name, value, _ := strings.Cut(pair, "=")
		os.Setenv(name, value)
	}
	// A browser without an endpoint calls this server instead of AWS.
	fallback := httptest.NewServer(http.NotFoundHandler())
	os.Setenv("AWS_ENDPOINT_URL", fallback.URL)
	// The tests mostly wait for SQS, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	code := m.Run()
	fallback.Close()
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// receive returns up to ten messages with all their attributes.
func receive(t *testing.T, s *sqstest.Server, queueURL string) []types.Message {
	t.Helper()
	out, err := s.Client.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{
		QueueUrl:                    &queueURL,
		MaxNumberOfMessages:         10,
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Messages
}
