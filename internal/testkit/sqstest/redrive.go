package sqstest

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// RedrivePolicy returns the attribute that moves a queue's messages to the queue at deadURL after maxReceives receives.
func (s *Server) RedrivePolicy(t testing.TB, deadURL string, maxReceives int) string {
	t.Helper()
	in := &sqs.GetQueueAttributesInput{QueueUrl: &deadURL, AttributeNames: []types.QueueAttributeName{"QueueArn"}}
	out, err := s.Client.GetQueueAttributes(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, out.Attributes["QueueArn"], maxReceives)
}
