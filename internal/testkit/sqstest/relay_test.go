package sqstest

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
)

func TestRelaySignsRequestsAgainAndLeavesNoQueue(t *testing.T) {
	local := localsqs.New()
	direct := Serve(t, local)
	strict := Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		signature := r.Header.Get("Authorization")
		if !strings.Contains(signature, "Credential=relay-dummy/") || !strings.Contains(signature, "/eu-west-1/sqs/") {
			t.Errorf("signed as %s", signature)
		}
		if bytes.Contains(body, []byte("QueueUrl")) && !bytes.Contains(body, []byte("http://"+r.Host+"/000000000000/"+queuePrefix)) {
			t.Errorf("the queue is not on the upstream's host in %s", body)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		local.ServeHTTP(w, r)
	}))
	upstream, err := url.Parse(strict.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Run("through the relay", func(t *testing.T) {
		s := relay{upstream: *upstream, region: "eu-west-1", credentials: aws.Credentials{AccessKeyID: "relay-dummy", SecretAccessKey: "dummy"}}.start(t)
		_, queue := s.Queue(t, true, nil)
		s.Send(t, queue, "g", "<Zoë>", "2")
		if depth := s.Depth(t, queue); depth != 2 {
			t.Errorf("depth %d, want 2", depth)
		}
	})
	if left, err := direct.Client.ListQueues(t.Context(), &sqs.ListQueuesInput{}); err != nil || len(left.QueueUrls) != 0 {
		t.Errorf("left %+v, with the error %v", left, err)
	}
}
