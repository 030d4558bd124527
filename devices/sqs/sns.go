package sqs

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// An envelope is what SNS sends to a queue without raw delivery.
type envelope struct {
	Type, MessageID, TopicARN, Subject, Timestamp string
	Message                                       *string
	MessageAttributes                             map[string]struct{ Type, Value string }
}

// unwrapSNS changes m to what SNS's raw delivery would have sent, and adds the
// envelope's fields as metadata.
func unwrapSNS(m *devices.Message) error {
	var e envelope
	// After a value of the wrong type, Unmarshal returns an error but still fills
	// the other fields.
	err := json.Unmarshal(m.Body(), &e)
	switch {
	case e.Type != "Notification" || e.TopicARN == "":
		return nil
	case err != nil || e.Message == nil:
		return devices.Permanent(errors.New("the SNS envelope is damaged: its Message and the values of its MessageAttributes must be text"))
	}
	for _, name := range slices.Sorted(maps.Keys(e.MessageAttributes)) {
		a := e.MessageAttributes[name]
		attribute := types.MessageAttributeValue{DataType: &a.Type, StringValue: &a.Value}
		if strings.HasPrefix(a.Type, "Binary") {
			attribute.BinaryValue, err = base64.StdEncoding.DecodeString(a.Value)
			if err != nil {
				return devices.Permanent(fmt.Errorf("the SNS envelope is damaged: its binary attribute %.100q is not base64", name))
			}
		}
		m.Meta[name] = toValue(attribute)
	}
	formats.SetText(m, []byte(*e.Message))
	m.JoinTrace(devices.TraceInMeta(m.Meta))
	addMeta(m.Meta, map[string]string{
		"sns_message_id": e.MessageID, "sns_topic_arn": e.TopicARN, "sns_subject": e.Subject, "sns_timestamp": e.Timestamp,
	})
	return nil
}
