/** Puts <im-chat> in place of a page's content. The element is made before it is defined. */
export function embedChat(page, attributes, token) {
  return page.evaluate(async ({ token, attributes }) => {
    const chat = Object.assign(document.createElement('im-chat'), { token: async () => token, inviteLink: (code) => `https://app.invalid/${code}` });
    for (const [name, value] of Object.entries(attributes)) chat.setAttribute(name, value);
    chat.style.height = '100vh';
    document.body.replaceChildren(chat);
    await import('/sdk/src/ui/index.js');
  }, { token, attributes });
}
