package sqs

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// fallbackRegion signs requests to servers other than AWS, which ignore it.
const fallbackRegion = "us-east-1"

var (
	queueNamePattern   = regexp.MustCompile(`^([\w-]{1,80}|[\w-]{1,75}\.fifo)$`)
	regionPattern      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{0,62}$`)
	rolePattern        = regexp.MustCompile(`^arn:[\w-]+:iam::\d{12}:role/\S+$`)
	sessionNamePattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
	externalIDPattern  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	// The region follows "sqs" in a host name, or precedes "queue" in an old one.
	hostRegionPattern = regexp.MustCompile(`(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.|^([a-z]+(?:-[a-z]+)+-\d+)\.queue\.`)
)

// Target holds the settings of a device with one fixed queue. See also [Choice].
type Target struct {
	Queue string `yaml:"queue" required:"true" doc:"The queue's name or URL. A URL needs no permission to look it up."`
	Access
}

// Access holds the settings that all SQS devices share: where SQS is, and whom to act as.
type Access struct {
	Endpoint        string         `yaml:"endpoint" doc:"The URL of a server to use in place of AWS, such as http://127.0.0.1:9324."`
	Region          string         `yaml:"region" doc:"The AWS region. By default it is the one in the queue's URL, or else follows the AWS SDK's rules."`
	Profile         string         `yaml:"profile" doc:"A profile in the shared AWS files, to use in place of the default credentials."`
	RoleARN         string         `yaml:"role_arn" doc:"The ARN of an IAM role to assume."`
	ExternalID      devices.Secret `yaml:"external_id" doc:"The external id that the role's trust policy asks for."`
	RoleSessionName string         `yaml:"role_session_name" doc:"The name under which AWS logs the use of the role. It defaults to sluice."`
}

// url returns the queue's URL, or nil if the queue is not given by one.
func (t Target) url() *url.URL { return parseHTTP(t.Queue) }

func (t Target) name() string {
	if u := t.url(); u != nil {
		return u.Path[strings.LastIndexByte(u.Path, '/')+1:]
	}
	return t.Queue
}

func (t Target) fifo() bool { return strings.HasSuffix(t.name(), ".fifo") }

// urlRegion returns the region that the queue's URL names, if any.
func (t Target) urlRegion() string {
	u := t.url()
	if u == nil {
		return ""
	}
	host := strings.ToLower(u.Hostname())
	if host == "queue.amazonaws.com" {
		return "us-east-1"
	}
	if match := hostRegionPattern.FindStringSubmatch(host); match != nil {
		return cmp.Or(match[1], match[2])
	}
	return ""
}

// route returns where requests go, given what the SDK's own rules found. An
// empty endpoint means AWS's public one for the region. The SDK ignores a queue
// URL's host, so whatever the host says has to be applied here.
func (t Target) route(sdkEndpoint, sdkRegion string) (endpoint, region string, err error) {
	endpoint = t.Endpoint
	if u := t.url(); endpoint == "" && u != nil && !isPublicAWS(u.Hostname()) {
		endpoint = u.Scheme + "://" + u.Host
	}
	endpoint = cmp.Or(endpoint, sdkEndpoint)
	region = cmp.Or(t.Region, t.urlRegion(), sdkRegion)
	if region == "" && endpoint == "" {
		return "", "", errors.New("no AWS region is set; set region or AWS_REGION, or give the queue by its URL")
	}
	return endpoint, cmp.Or(region, fallbackRegion), nil
}

// isPublicAWS reports whether host is one that the SDK finds from the region
// alone. A VPC or FIPS endpoint is not: whoever names one means it.
func isPublicAWS(host string) bool {
	host = strings.ToLower(host)
	if strings.Contains(host, ".vpce.") || strings.HasPrefix(host, "sqs-fips.") {
		return false
	}
	return slices.ContainsFunc([]string{".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu"}, func(suffix string) bool {
		return strings.HasSuffix(host, suffix)
	})
}

// parseHTTP returns s as a plain HTTP or HTTPS URL, or nil.
func parseHTTP(s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil
	}
	return u
}
