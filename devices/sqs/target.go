package sqs

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/network/awsconfig"
)

var (
	queueNamePattern = regexp.MustCompile(`^([\w-]{1,80}|[\w-]{1,75}\.fifo)$`)
	// The region follows "sqs" in a host name, or precedes "queue" in an old one.
	hostRegionPattern = regexp.MustCompile(`(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.|^([a-z]+(?:-[a-z]+)+-\d+)\.queue\.`)
)

// Target holds the settings of a device with one fixed queue. See also
// [TargetTemplate].
type Target struct {
	Queue string `yaml:"queue" required:"true" placeholder:"name-or-url" doc:"The queue's name or URL. A URL needs no permission to look it up. Use a URL for a queue in another account."`
	Access
}

// Access holds the settings that all SQS devices share: the endpoint, the
// region and the credentials.
type Access struct {
	Endpoint string `yaml:"endpoint" doc:"The URL of a server to use in place of AWS. The default is the queue URL's host unless that is a public AWS host, and then AWS_ENDPOINT_URL_SQS, AWS_ENDPOINT_URL or the profile's endpoint."`
	Region   string `yaml:"region" doc:"The AWS region, which must agree with the queue's URL. The default is the URL's, then AWS_REGION or the profile's, and then us-east-1 if there is a custom endpoint."`
	awsconfig.Identity
}

// url returns the queue's URL, or nil if the queue is not given by one.
func (t Target) url() *url.URL { return awsconfig.ParseURL(t.Queue) }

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

// route returns the endpoint and region for requests, given the ones that the
// SDK found by its own rules. An empty endpoint means AWS's public endpoint for
// the region. The SDK ignores the host in a queue's URL, so route applies it.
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
	return endpoint, cmp.Or(region, awsconfig.FallbackRegion), nil
}

// isPublicAWS reports whether the SDK can derive host from the region alone.
// That is false for a VPC or FIPS endpoint, which must be used as given.
func isPublicAWS(host string) bool {
	host = strings.ToLower(host)
	if strings.Contains(host, ".vpce.") || strings.HasPrefix(host, "sqs-fips.") {
		return false
	}
	return slices.ContainsFunc([]string{".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu"}, func(suffix string) bool {
		return strings.HasSuffix(host, suffix)
	})
}
