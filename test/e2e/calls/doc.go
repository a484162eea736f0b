// Package calls tests voice and video calls through the API.
package calls
