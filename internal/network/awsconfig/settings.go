// Package awsconfig has the settings that all AWS devices share, and sets up the SDK from them.
package awsconfig

import (
	"net/url"
	"regexp"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

var (
	regionPattern      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{0,62}$`)
	bucketPattern      = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	rolePattern        = regexp.MustCompile(`^arn:[\w-]+:iam::\d{12}:role/\S+$`)
	sessionNamePattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
	externalIDPattern  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
)

// Identity holds the settings that choose the credentials.
type Identity struct {
	Profile         string         `yaml:"profile" doc:"A profile in the shared AWS files. It takes precedence over credentials in the environment."`
	RoleARN         string         `yaml:"role_arn" doc:"The ARN of an IAM role to assume. Its credentials are renewed before they expire. AWS_ENDPOINT_URL_STS names another STS server."`
	ExternalID      devices.Secret `yaml:"external_id" doc:"The external id that the role's trust policy asks for."`
	RoleSessionName string         `yaml:"role_session_name" doc:"The name under which AWS logs the use of the role. It defaults to sluice."`
}

// IdentityProblems returns the mistakes in the settings.
func IdentityProblems(i Identity) []devices.Problem {
	hasRole := i.RoleARN != ""
	return slices.Concat(
		devices.Require(hasRole || i.ExternalID == "",
			"external_id is for assuming a role; add role_arn, or remove it", "external_id"),
		devices.Require(hasRole || i.RoleSessionName == "",
			"role_session_name is for assuming a role; add role_arn, or remove it", "role_session_name"),
		devices.Require(!hasRole || rolePattern.MatchString(i.RoleARN),
			"role_arn must be a role's ARN, such as arn:aws:iam::123456789012:role/orders", "role_arn"),
		devices.Require(i.ExternalID == "" || externalIDPattern.MatchString(string(i.ExternalID)),
			"external_id is at least 2 letters, digits and characters of _+=,.@:/-", "external_id"),
		devices.Require(i.RoleSessionName == "" || sessionNamePattern.MatchString(i.RoleSessionName),
			"role_session_name is 2 to 64 letters, digits and characters of _+=,.@-", "role_session_name"),
	)
}

// EndpointProblems checks an optional endpoint. key is its setting.
func EndpointProblems(key, endpoint string) []devices.Problem {
	return devices.Require(endpoint == "" || ParseURL(endpoint) != nil,
		key+" must be an http or https URL with no user or query, such as http://127.0.0.1:9324", key)
}

// RegionProblems checks an optional region. key is its setting.
func RegionProblems(key, region string) []devices.Problem {
	return devices.Require(region == "" || regionPattern.MatchString(region), key+" must be a name such as eu-west-1", key)
}

// BucketRule describes the names that [IsBucket] accepts.
const BucketRule = "3 to 63 lower-case letters, digits, dots and hyphens"

// IsBucket reports whether a name is valid for an S3 bucket.
func IsBucket(name string) bool { return bucketPattern.MatchString(name) }

// ParseURL returns s as a plain HTTP or HTTPS URL, or nil.
func ParseURL(s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil {
		return nil
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	if u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil
	}
	return u
}
