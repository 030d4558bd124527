// Package sqstest gives tests an SQS endpoint on loopback, and a client for it.
// Behind the endpoint is our own server, unless the environment names another.
package sqstest

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
)

const (
	endpointVariable = "SLUICE_TEST_SQS_ENDPOINT"
	serverVariable   = "SLUICE_TEST_SQS_SERVER"
	// amazon is the value of serverVariable that means AWS itself.
	amazon = "aws"
	// queuePrefix begins the name of every queue that a test makes.
	queuePrefix = "sluice-test-"
	region      = "us-east-1"
	dummyKey    = "sqstest-dummy"
	// callTimeout is longer than the longest poll.
	callTimeout = 30 * time.Second
)

// A Server is an SQS endpoint that lasts as long as its test.
type Server struct {
	// URL is the endpoint, such as "http://127.0.0.1:41234".
	URL string
	// Client has static dummy credentials, and does not retry.
	Client *sqs.Client
}

// Start returns the server that the environment names, so that the same tests
// can check us against an SQS that others wrote: the one on loopback at
// SLUICE_TEST_SQS_ENDPOINT, or AWS if SLUICE_TEST_SQS_SERVER is "aws". With
// neither it is [StartLocal].
//
// A test lists the deviations that would make it fail. If SLUICE_TEST_SQS_SERVER
// names a server with one of them, Start logs that and gives the local server.
func Start(t testing.TB, unless ...Deviation) *Server {
	t.Helper()
	server := os.Getenv(serverVariable)
	endpoint := os.Getenv(endpointVariable)
	known := deviations()
	switch {
	case server == "" && endpoint == "":
		return StartLocal(t)
	case server != "" && known[server] == nil:
		t.Fatalf("%s is %q; it must be one of %q, or unset", serverVariable, server, slices.Sorted(maps.Keys(known)))
	case server == amazon && endpoint != "":
		t.Fatalf("%s is %s, so %s must not be set", serverVariable, amazon, endpointVariable)
	}
	if d, ok := ruledOut(server, unless); ok {
		t.Logf("deviation: %s %s, so %s runs against the local server", server, d, t.Name())
		return StartLocal(t)
	}
	if server == amazon {
		return startAmazon(t)
	}
	u, err := url.Parse(endpoint)
	if err != nil || !isLoopback(u.Hostname()) {
		t.Fatalf("%s is %q; it must be on loopback, such as http://127.0.0.1:9324", endpointVariable, endpoint)
	}
	return connect(t, endpoint)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// StartLocal starts a [localsqs.Server] for this test alone. It is for tests that do
// not depend on the server's behaviour. A test that would fail on another server
// should name the deviation in [Start] instead.
func StartLocal(t testing.TB) *Server {
	t.Helper()
	return Serve(t, localsqs.New())
}

// Serve puts a handler that speaks SQS on loopback, until the test ends.
func Serve(t testing.TB, handler http.Handler) *Server {
	// Closing waits for requests, so long polls are ended first.
	ctx, endPolls := context.WithCancel(context.Background())
	server := httptest.NewUnstartedServer(handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	t.Cleanup(func() {
		endPolls()
		server.Close()
	})
	return connect(t, server.URL)
}

func connect(t testing.TB, endpoint string) *Server {
	transport := &http.Transport{MaxIdleConnsPerHost: 32}
	t.Cleanup(transport.CloseIdleConnections)
	return &Server{URL: endpoint, Client: sqs.New(sqs.Options{
		Region:       region,
		BaseEndpoint: &endpoint,
		Credentials:  credentials.NewStaticCredentialsProvider(dummyKey, dummyKey, ""),
		Retryer:      aws.NopRetryer{},
		HTTPClient:   ReadOnlyBodies{&http.Client{Transport: transport, Timeout: callTimeout}},
	})}
}

// ReadOnlyBodies hides the WriteTo method of each request body, because it sometimes makes
// the SDK lose a good reply. The SQS devices do the same, and their comment explains why.
type ReadOnlyBodies struct{ Client aws.HTTPClient }

// Do sends a request of the SDK.
func (c ReadOnlyBodies) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.Client.Do(r)
}

// Env returns NAME=value pairs under which the AWS SDK uses dummy credentials,
// and nothing of the machine's own set-up. Append them to a child process's
// environment, or use [Setenv].
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + dummyKey,
		"AWS_SECRET_ACCESS_KEY=" + dummyKey,
		"AWS_SESSION_TOKEN=",
		"AWS_REGION=" + region,
		"AWS_DEFAULT_REGION=",
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_CA_BUNDLE=",
		"AWS_ENDPOINT_URL=",
		"AWS_ENDPOINT_URL_SQS=",
	}
}

// Setenv sets the variables of [Env] until the test ends.
func Setenv(t testing.TB) {
	for _, pair := range Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Queue makes a queue under a name of its own, and deletes it when the test
// ends. Its URL is on the host of s.URL, whatever host the server reports.
func (s *Server) Queue(t testing.TB, fifo bool, attributes map[string]string) (name, queueURL string) {
	t.Helper()
	name = queuePrefix + rand.Text()
	if fifo {
		name += ".fifo"
	}
	return name, s.NamedQueue(t, name, attributes)
}

// NamedQueue is [Server.Queue] for a test that needs to choose the name. Servers
// are shared, so the name should begin with one that Queue gave.
func (s *Server) NamedQueue(t testing.TB, name string, attributes map[string]string) (queueURL string) {
	t.Helper()
	all := map[string]string{}
	if strings.HasSuffix(name, ".fifo") {
		all["FifoQueue"] = "true"
	}
	maps.Copy(all, attributes)
	out, err := s.Client.CreateQueue(context.Background(), &sqs.CreateQueueInput{QueueName: &name, Attributes: all})
	if err != nil {
		t.Fatalf("create queue %s: %v", name, err)
	}
	t.Cleanup(func() {
		// The test may have deleted it already.
		_, _ = s.Client.DeleteQueue(context.Background(), &sqs.DeleteQueueInput{QueueUrl: out.QueueUrl})
	})
	reported, err := url.Parse(aws.ToString(out.QueueUrl))
	if err != nil {
		t.Fatalf("read the URL of queue %s: %v", name, err)
	}
	if queueURL, err = url.JoinPath(s.URL, reported.Path); err != nil {
		t.Fatalf("make the URL of queue %s: %v", name, err)
	}
	return queueURL
}

// Depth returns how many messages the queue has: visible, in flight or delayed.
func (s *Server) Depth(t testing.TB, queueURL string) int {
	t.Helper()
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
		types.QueueAttributeNameApproximateNumberOfMessagesDelayed,
	}
	out, err := s.Client.GetQueueAttributes(context.Background(), &sqs.GetQueueAttributesInput{QueueUrl: &queueURL, AttributeNames: names})
	if err != nil {
		t.Fatalf("read the depth of %s: %v", queueURL, err)
	}
	depth := 0
	for _, name := range names {
		n, err := strconv.Atoi(out.Attributes[string(name)])
		if err != nil {
			t.Fatalf("read %s of %s: %v", name, queueURL, err)
		}
		depth += n
	}
	return depth
}

// Send sends the bodies in order, in batches. A FIFO queue needs a group, and
// there each message has a dedup id of its own, so equal bodies all arrive.
func (s *Server) Send(t testing.TB, queueURL, group string, bodies ...string) {
	t.Helper()
	for len(bodies) > 0 {
		in := &sqs.SendMessageBatchInput{QueueUrl: &queueURL}
		for i, body := range bodies[:batchLength(bodies)] {
			entry := types.SendMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), MessageBody: &body}
			if group != "" {
				entry.MessageGroupId = &group
			}
			if strings.HasSuffix(queueURL, ".fifo") {
				entry.MessageDeduplicationId = aws.String(rand.Text())
			}
			in.Entries = append(in.Entries, entry)
		}
		out, err := s.Client.SendMessageBatch(context.Background(), in)
		if err != nil {
			t.Fatalf("send to %s: %v", queueURL, err)
		}
		if len(out.Failed) > 0 {
			t.Fatalf("send to %s: %s: %s", queueURL, aws.ToString(out.Failed[0].Code), aws.ToString(out.Failed[0].Message))
		}
		bodies = bodies[len(in.Entries):]
	}
}

// batchLength returns how many of the bodies go in the next batch.
func batchLength(bodies []string) int {
	n := 1
	size := len(bodies[0])
	for n < min(10, len(bodies)) && size+len(bodies[n]) <= 1<<20 {
		size += len(bodies[n])
		n++
	}
	return n
}
