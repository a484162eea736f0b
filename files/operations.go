package files

import (
	"github.com/imserver/imserver/gateway/api"
)

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("files",
		api.Raw("POST /v1/files", api.ForUsers, s.upload).ID("file.upload").Takes(uploadQuery{}).Uploads("application/octet-stream").Returns(uploaded{}).
			Doc("Upload a file of at most 50 MiB. The body is the file, and Content-Type its type, which may be any."),
		api.Raw("GET /v1/files/{file}", api.ForAnyone, s.download).ID("file.get").Takes(fileRequest{}).Downloads("application/octet-stream", "*/*").
			Doc("Download a file. The URL cannot be guessed and needs no token. Only images, audio and video are served inline. One that stays only for an open report needs the admin key."),
		api.Raw("GET /v1/files/{file}/thumbnail", api.ForAnyone, s.downloadThumbnail).ID("file.thumbnail").Takes(fileRequest{}).Downloads("image/jpeg", "image/png").
			Doc("Download a picture's thumbnail. It goes with its file."),
		api.Op("", "DELETE /v1/files/{file}", s.remove).ID("file.delete").For(api.ForUsersOrAdmin).
			Doc("Delete a file. For its uploader, or the admin key. If its uploader deletes it while an open report carries it, the admin key can download it until that is closed."),
	)
}
