package sqs

import (
	"fmt"
	"maps"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

const notification = `{"Type": "Notification", "MessageId": "m-1", "TopicArn": "arn:aws:sns:eu-west-1:123456789012:orders", `

func TestSNSEnvelopeIsUnwrappedOnlyIfConfigured(t *testing.T) {
	t.Parallel()
	body := notification + `"Subject": null, "Timestamp": "2026-03-01T09:30:00.250Z", "Message": "{\"id\": 7}", "MessageAttributes": {
		"n": {"Type": "Number", "Value": "1.50"}, "b": {"Type": "Binary", "Value": "AP8="}, "list": {"Type": "String.Array", "Value": "[1]"}}}`
	m, err := PayloadOptions{UnwrapSNS: true}.unpack(t.Context(), testClient(t), types.Message{Body: &body}, devices.MB)
	want := devices.Metadata{
		"n": devices.Number("1.50"), "b": devices.Binary([]byte{0, 255}), "list": {Type: devices.TypeText, Label: "Array", Data: "[1]"},
		"sns_message_id": devices.Text("m-1"), "sns_timestamp": devices.Text("2026-03-01T09:30:00.250Z"),
		"sns_topic_arn": devices.Text("arn:aws:sns:eu-west-1:123456789012:orders"),
	}
	if err != nil || string(m.Body()) != `{"id": 7}` || !maps.Equal(m.Meta, want) {
		t.Errorf("got %s with %v, and the error %v", m.Body(), m.Meta, err)
	}
	if m, _ := (PayloadOptions{}).unpack(t.Context(), testClient(t), types.Message{Body: &body}, devices.MB); string(m.Body()) != body {
		t.Errorf("without unwrap_sns, got %s", m.Body())
	}
}

func TestOtherBodiesStayAsTheyAre(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		"plain": "<nil>",
		`{"Type": "Notification", "Message": "ours"}`:                            "<nil>",
		`{"Type": "SubscriptionConfirmation", "TopicArn": "t", "Message": "hi"}`: "<nil>",
		notification + `"Message": {}}`:                                          "envelope is damaged",
		notification + `"Message": "x", "MessageAttributes": {"a": {"Type": "String", "Value": "a"}, "b": {"Type": "Binary", "Value": "!"}}}`: `"b" is not base64`,
	} {
		m, err := PayloadOptions{UnwrapSNS: true}.unpack(t.Context(), testClient(t), types.Message{Body: &body}, devices.MB)
		wantText(t, fmt.Sprint(err), want)
		if string(m.Body()) != body || len(m.Meta) != 0 || err != nil && !devices.IsPermanent(err) {
			t.Errorf("%s became %s with %v, and the error %v", body, m.Body(), m.Meta, err)
		}
	}
}
