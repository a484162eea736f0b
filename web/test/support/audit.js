import axe from 'axe-core';

/** What axe-core finds serious on a page as it is now, in either theme. */
export async function seriousFindings(page, name) {
  if (!(await page.evaluate(() => 'axe' in globalThis))) await page.evaluate(axe.source);
  const found = [];
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme });
    // Only contrast depends on the theme.
    const options = { resultTypes: ['violations'], ...(colorScheme === 'dark' && { runOnly: ['color-contrast'] }) };
    const { violations } = await page.evaluate((given) => globalThis.axe.run(given), options);
    const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
    found.push(...serious.flatMap(({ id, nodes }) => nodes.map(({ target, any }) => `${name}, ${colorScheme}: ${id} at ${target} ${any[0]?.message ?? ''}`)));
  }
  return found;
}
