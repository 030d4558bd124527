package sqstest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// A relay signs requests with real credentials and forwards them to SQS. So tests
// keep their dummy credentials, loopback endpoints and proxies when they run
// against AWS, and nothing else has the real credentials.
type relay struct {
	upstream    url.URL
	region      string
	credentials aws.Credentials
	transport   *http.Transport
}

// startAmazon starts a relay to AWS. Its variables are not the SDK's, so that
// credentials which happen to be in the environment are never used.
func startAmazon(t testing.TB) *Server {
	t.Helper()
	need := func(name string) string {
		if os.Getenv(name) == "" {
			t.Fatalf("%s is %s, which needs %s too", serverVariable, amazon, name)
		}
		return os.Getenv(name)
	}
	r := relay{region: need("SLUICE_TEST_AWS_REGION"), credentials: aws.Credentials{
		AccessKeyID:     need("SLUICE_TEST_AWS_ACCESS_KEY_ID"),
		SecretAccessKey: need("SLUICE_TEST_AWS_SECRET_ACCESS_KEY"),
		SessionToken:    os.Getenv("SLUICE_TEST_AWS_SESSION_TOKEN"),
	}}
	endpoint, err := sqs.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), sqs.EndpointParameters{Region: &r.region})
	if err != nil {
		t.Fatalf("find SQS in the region %q: %v", r.region, err)
	}
	r.upstream = endpoint.URI
	return r.start(t)
}

func (r relay) start(t testing.TB) *Server {
	r.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 32}
	t.Cleanup(r.transport.CloseIdleConnections)
	return Serve(t, r)
}

func (r relay) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	reply, err := r.forward(in)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	_, _ = io.Copy(w, reply.Body) // the client notices a reply that is cut short
}

func (r relay) forward(in *http.Request) (*http.Response, error) {
	var input map[string]any
	if err := json.NewDecoder(in.Body).Decode(&input); err != nil {
		return nil, err
	}
	if text, ok := input["QueueUrl"].(string); ok {
		queue, err := url.Parse(text)
		if err != nil {
			return nil, err
		}
		input["QueueUrl"] = r.upstream.JoinPath(queue.Path).String()
	}
	body, _ := json.Marshal(input) // it was decoded from JSON, so it encodes
	out, err := http.NewRequestWithContext(in.Context(), http.MethodPost, r.upstream.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"Content-Type", "X-Amz-Target", "X-Amzn-Query-Mode"} {
		if value := in.Header.Get(name); value != "" {
			out.Header.Set(name, value)
		}
	}
	sum := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(in.Context(), r.credentials, out, hex.EncodeToString(sum[:]), "sqs", r.region, time.Now()); err != nil {
		return nil, err
	}
	return r.transport.RoundTrip(out)
}
