package sqs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestRoute(t *testing.T) {
	const local, vpc = "http://127.0.0.1:9324", "https://vpce-0a1b.sqs.eu-west-2.vpce.amazonaws.com"
	for _, c := range []struct {
		target                 Target
		sdkEndpoint, sdkRegion string
		endpoint, region       string
	}{
		{Target{Queue: "q"}, "", "eu-west-1", "", "eu-west-1"},
		{Target{Queue: "q", Access: Access{Region: "sa-east-1"}}, "", "eu-west-1", "", "sa-east-1"},
		{Target{Queue: "q", Access: Access{Endpoint: local}}, "http://127.0.0.1:1", "", local, "us-east-1"},
		{Target{Queue: "q"}, local, "", local, "us-east-1"},
		{Target{Queue: local + "/000000000000/q"}, "http://127.0.0.1:1", "", local, "us-east-1"},
		{Target{Queue: "https://sqs.us-gov-west-1.amazonaws.com/1/q"}, "", "eu-west-1", "", "us-gov-west-1"},
		{Target{Queue: "https://sqs.cn-north-1.amazonaws.com.cn/1/q"}, "", "", "", "cn-north-1"},
		{Target{Queue: "https://eu-west-1.queue.amazonaws.com/1/q"}, "", "", "", "eu-west-1"},
		{Target{Queue: "https://queue.amazonaws.com/1/q"}, "", "eu-west-1", "", "us-east-1"},
		{Target{Queue: "https://sqs.eu-west-1.amazonaws.com/1/q"}, local, "", local, "eu-west-1"},
		{Target{Queue: vpc + "/1/q"}, "", "", vpc, "eu-west-2"},
		{Target{Queue: "http://sqs.eu-west-1.localhost:4566/1/q"}, "", "", "http://sqs.eu-west-1.localhost:4566", "eu-west-1"},
	} {
		endpoint, region, err := c.target.route(c.sdkEndpoint, c.sdkRegion)
		if endpoint != c.endpoint || region != c.region || err != nil {
			t.Errorf("%+v goes to %q in %q, with error %v", c, endpoint, region, err)
		}
	}
	_, _, err := Target{Queue: "q"}.route("", "")
	wantText(t, fmt.Sprint(err), "set region or AWS_REGION")
}

func TestSettingsAreCheckedAtLoad(t *testing.T) {
	listen, send := ListenKind(), SendKind()
	eleven := "{" + strings.Join(strings.Split("abcdefghijk", ""), ": .x, ") + ": .x}"
	for _, c := range []struct {
		kind           devices.Kind
		settings, want string
	}{
		{listen, "queue: my orders", "letters, digits"},
		{listen, "queue: " + strings.Repeat("q", 76) + ".fifo", "1 to 80"},
		{listen, "queue: arn:aws:sqs:eu-west-1:1:q", "is an ARN"},
		{listen, "queue: sqs.eu-west-1.amazonaws.com/1/q", "not a queue's URL"},
		{listen, "queue: http://127.0.0.1:9324", "not a queue's URL"},
		{listen, "queue: q\nendpoint: localhost:9324", "http or https URL"},
		{listen, "queue: q\nregion: EU (Ireland)", "such as eu-west-1"},
		{listen, "queue: https://sqs.eu-west-1.amazonaws.com/1/q\nregion: us-east-2", "URL is in eu-west-1"},
		{listen, "queue: q\nwait: 0s", "from 1s to 20s"},
		{listen, "queue: q\nwait: 21s", "from 1s to 20s"},
		{listen, "queue: q\nwait: 1500ms", "whole seconds"},
		{listen, "queue: q\nrole_arn: orders", "a role's ARN"},
		{listen, "queue: q\nexternal_id: abc", "add role_arn"},
		{listen, "queue: q\nrole_session_name: abc", "add role_arn"},
		{listen, "queue: q\nrole_arn: " + testRole + "\nrole_session_name: my node", "2 to 64"},
		{listen, "queue: q\nrole_arn: " + testRole + "\nexternal_id: a b", "external_id is at least 2"},
		{send, "delay: 1s\ndedup_id: x", `"queue" is required`},
		{send, "queue: 'https://{{ .host }}/1/q'", "cannot be used in the scheme or the host"},
		{send, "queue: 'http://127.0.0.1{{ .more }}/1/q'", "cannot be used in the scheme or the host"},
		{send, "queue: '{{ .base }}/1/q'", "cannot be used in the scheme or the host"},
		{send, "queue: 'my {{ .q }}'", "letters, digits"},
		{send, "queue: '{{ .q }}-out'\ndedup_id: '{{ .id }}'", "only a FIFO queue"},
		{send, "queue: q\nattributes: {a: .a}\nforward_meta: [a]", "sent twice"},
		{send, "queue: q\nforward_meta: [AWS.x]", "reserved"},
		{send, "queue: q\nattribute_types: {a: Binary}", "no such name"},
		{send, "queue: q\nattributes: {a: .a}\nattribute_types: {a: bytes}", "String, Number or Binary"},
		{send, "queue: q\ns3_bucket: s3://b", "not a bucket's name"},
		{send, "queue: q\ns3_bucket: big\ns3_threshold: 2MB", "at most 1MB"},
		{send, "queue: q\ns3_bucket: big\ns3_endpoint: minio", "s3_endpoint must be"},
		{send, "queue: q\ns3_bucket: big\nforward_meta: [ExtendedPayloadSize]", "marks a pointer"},
		{send, "queue: q\ns3_bucket: big\ns3_prefix: ../", "no .. between"},
		{send, "queue: q\ns3_threshold: 1KB", "need an s3_bucket"},
		{send, "queue: q\ndelay: 901s", "from 0s to 900s"},
		{send, "queue: q\ndedup_id: '{{ .id }}'", "only a FIFO queue"},
		{send, "queue: q.fifo\ndedup_id: id", "constant dedup_id"},
		{send, "queue: q.fifo\ngroup_id: my group", "no spaces"},
		{send, "queue: q\nattributes: " + eleven, "at most 10"},
		{send, "queue: q\nattributes: {aws.trace: .x}", "reserved"},
		{send, "queue: q\nattributes: {a..b: .x}", "single dots"},
	} {
		_, findings := config.Loader{}.Decode(c.kind, c.settings)
		wantText(t, fmt.Sprint(findings), c.want)
	}
}

func TestDescribe(t *testing.T) {
	const queue = "queue: https://sqs.eu-west-1.amazonaws.com/1/"
	for want, c := range map[string]any{
		"from orders.fifo": devicetest.Config(t, ListenKind(), queue+"orders.fifo"),
		"to orders.fifo":   devicetest.Config(t, SendKind(), queue+"orders.fifo"),
		"to orders-…":      devicetest.Config(t, SendKind(), queue+"orders-{{ .a / 2 }}"),
	} {
		if got := c.(devices.Describer).Describe(); got != want {
			t.Errorf("described as %q, want %q", got, want)
		}
	}
}
